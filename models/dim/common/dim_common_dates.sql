with calendar as (
    select range::date as calendar_date
    from range(date '2010-01-01', date '2040-01-01', interval 1 day)
)

select
    calendar_date,
    dayname(calendar_date) as weekday,
    isodow(calendar_date) >= 6 as is_weekend
from calendar
