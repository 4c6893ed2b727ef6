with digits (n) as (
    values (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)
),

numbers as (
    select ones.n + 10 * tens.n + 100 * hundreds.n + 1000 * thousands.n as n
    from digits as ones, digits as tens, digits as hundreds, digits as thousands
),

-- It starts on a Monday, and reaches into 2037.
weekdays (n, weekday) as (
    values
        (0, 'Monday'), (1, 'Tuesday'), (2, 'Wednesday'), (3, 'Thursday'), (4, 'Friday'), (5, 'Saturday'), (6, 'Sunday')
)

select
    cast(date '2009-12-28' + numbers.n * interval '1' day as date) as calendar_date,
    weekdays.weekday,
    weekdays.n >= 5 as is_weekend
from numbers
join weekdays on numbers.n % 7 = weekdays.n
