with days as (
    select
        dt,
        sum(flights)::bigint as flights,
        sum(cancelled_flights)::bigint as cancelled_flights,
        sum(late_flights)::bigint as late_flights
    from {{ ref('dws_flights_carrier_daily') }}
    group by dt
)

select
    days.dt,
    dates.weekday,
    days.flights,
    days.cancelled_flights,
    days.late_flights,
    days.cancelled_flights / nullif(days.flights, 0) as cancelled_share
from days
left join {{ ref('dim_common_dates') }} as dates on days.dt = dates.calendar_date
