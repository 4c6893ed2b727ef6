select
    origin,
    time_hour::timestamptz as observed_at,
    dt,
    temp::double as temperature_f,
    wind_speed::double as wind_mph,
    precip::double as precipitation_inches,
    visib::double as visibility_miles
from {{ ref('buffer_weather_hourly') }}
