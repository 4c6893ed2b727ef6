select
    tailnum as tail_number,
    manufacturer,
    year as year_built,
    seats
from {{ ref('planes') }}
