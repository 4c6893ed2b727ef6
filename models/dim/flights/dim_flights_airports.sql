with airports as (
    select faa, name, lat, lon from {{ ref('airports') }}
    union all
    select faa, name, lat, lon from {{ ref('territory_airports') }}
)
select
    faa as airport,
    replace(name, '\\', '') as airport_name,  -- the file escapes apostrophes
    lat as latitude,
    lon as longitude
from airports
