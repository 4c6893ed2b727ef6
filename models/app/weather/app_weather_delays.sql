select
    conditions,
    sum(flights)::bigint as flights,
    sum(late_flights) / nullif(sum(flights), 0) as late_share,
    sum(cancelled_flights) / nullif(sum(flights), 0) as cancelled_share
from {{ ref('dws_weather_flights_daily') }}
group by conditions
