select
    departures.flight_id,
    departures.dt,
    departures.carrier,
    departures.origin,
    departures.destination,
    airports.airport_name as destination_name,
    departures.tail_number,
    planes.manufacturer,
    departures.scheduled_at,
    departures.departure_delay_minutes,
    departures.arrival_delay_minutes,
    departures.distance_miles,
    departures.departure_delay_minutes is null as is_cancelled,
    coalesce(departures.departure_delay_minutes >= 15, false) as is_late
from {{ layergate_days(ref('ods_flights_departures')) }} as departures
-- Left joins: a flight counts whether or not we know its airport or plane.
left join {{ ref('dim_flights_airports') }} as airports on departures.destination = airports.airport
left join {{ ref('dim_flights_planes') }} as planes on departures.tail_number = planes.tail_number
