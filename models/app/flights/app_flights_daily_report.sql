with days as (
    select
        dt,
        cast(sum(flights) as bigint) as flights,
        cast(sum(cancelled_flights) as bigint) as cancelled_flights,
        cast(sum(late_flights) as bigint) as late_flights
    from {{ ref('dws_flights_carrier_daily') }}
    group by dt
)

select
    days.dt,
    dates.weekday,
    days.flights,
    days.cancelled_flights,
    days.late_flights,
    cast(days.cancelled_flights as {{ type_double() }}) / nullif(days.flights, 0) as cancelled_share
from days
left join {{ ref('dim_common_dates') }} as dates on days.dt = dates.calendar_date
