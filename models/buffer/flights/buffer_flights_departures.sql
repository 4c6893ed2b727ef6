select
    * exclude (filename),
    filename as _file,
    regexp_extract(filename, '\d{4}-\d{2}-\d{2}')::date as dt
from {{ source('flights', 'departures') }}
