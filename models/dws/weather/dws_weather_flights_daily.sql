select
    dt,
    coalesce(conditions, 'unknown') as conditions,  -- so that the buckets add up to the day's flights
    count(*) as flights,
    count(*) filter (where is_cancelled) as cancelled_flights,
    count(*) filter (where is_late) as late_flights
from {{ ref('tmp_flights_with_weather') }}
group by dt, coalesce(conditions, 'unknown')
