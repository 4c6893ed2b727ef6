with latest as (
    select
        carrier,
        cast(flights_30d as bigint) as flights,
        cast(late_flights_30d as {{ type_double() }}) / nullif(flights_30d, 0) as late_share
    from {{ ref('dws_flights_carrier_rolling') }}
    where dt = (select max(dt) from {{ ref('dws_flights_carrier_rolling') }}) and flights_30d > 0
)

select
    latest.carrier,
    airlines.airline_name,
    latest.flights,
    latest.late_share,
    rank() over (order by latest.late_share) as punctuality_rank
from latest
left join {{ ref('dim_flights_airlines') }} as airlines on latest.carrier = airlines.carrier
