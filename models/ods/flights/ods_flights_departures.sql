select
    replace(cast(dt as {{ dbt.type_string() }}), '-', '')
        || '-' || carrier || cast(flight as {{ dbt.type_string() }}) || '-' || origin as flight_id,
    dt,
    carrier,
    flight as flight_number,
    tailnum as tail_number,
    origin,
    dest as destination,
    time_hour + minute * interval '1' minute as scheduled_at,
    dep_delay as departure_delay_minutes,
    arr_delay as arrival_delay_minutes,
    distance as distance_miles
from {{ layergate_days(ref('buffer_flights_departures')) }}
