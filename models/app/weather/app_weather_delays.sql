select
    conditions,
    cast(sum(flights) as bigint) as flights,
    cast(sum(late_flights) as {{ type_double() }}) / nullif(sum(flights), 0) as late_share,
    cast(sum(cancelled_flights) as {{ type_double() }}) / nullif(sum(flights), 0) as cancelled_share
from {{ ref('dws_weather_flights_daily') }}
group by conditions
