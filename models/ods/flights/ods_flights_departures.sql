select
    strftime(dt, '%Y%m%d') || '-' || carrier || flight || '-' || origin as flight_id,
    dt,
    carrier,
    flight::integer as flight_number,
    tailnum as tail_number,
    origin,
    dest as destination,
    time_hour::timestamptz + to_minutes(minute::integer) as scheduled_at,
    dep_delay::integer as departure_delay_minutes,
    arr_delay::integer as arrival_delay_minutes,
    distance::integer as distance_miles
from {{ ref('buffer_flights_departures') }}
