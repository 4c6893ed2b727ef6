select
    dt,
    carrier,
    count(*) as flights,
    count(*) filter (where is_cancelled) as cancelled_flights,
    count(*) filter (where is_late) as late_flights,
    cast(sum(greatest(coalesce(departure_delay_minutes, 0), 0)) as bigint) as delay_minutes
from {{ layergate_days(ref('dwd_flights_departures')) }}
group by dt, carrier
