select
    faa as airport,
    replace(name, '\\', '') as airport_name,  -- the file escapes apostrophes
    lat as latitude,
    lon as longitude
from {{ ref('airports') }}
