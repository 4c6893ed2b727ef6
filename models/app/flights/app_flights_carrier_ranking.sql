with carriers as (
    select
        carrier,
        sum(flights)::bigint as flights,
        -- Out of all flights: leaving cancelled ones out would make cancelling look punctual.
        1 - sum(late_flights + cancelled_flights) / nullif(sum(flights), 0) as on_time_share
    from {{ ref('dws_flights_carrier_daily') }}
    group by carrier
)

select
    carriers.carrier,
    airlines.airline_name,
    carriers.flights,
    carriers.on_time_share,
    rank() over (order by carriers.on_time_share desc) as punctuality_rank
from carriers
left join {{ ref('dim_flights_airlines') }} as airlines on carriers.carrier = airlines.carrier
