select
    strftime(dt, '%Y%m%d') || '-' || carrier || flight || '-' || origin as flight_id,
    dt,
    carrier,
    flight as flight_number,
    tailnum as tail_number,
    origin,
    dest as destination,
    time_hour + to_minutes(minute) as scheduled_at,
    dep_delay as departure_delay_minutes,
    arr_delay as arrival_delay_minutes,
    distance as distance_miles
from {{ layergate_days(ref('buffer_flights_departures')) }}
