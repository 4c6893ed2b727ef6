select
    origin,
    time_hour as observed_at,
    dt,
    temp as temperature_f,
    wind_speed as wind_mph,
    precip as precipitation_inches,
    visib as visibility_miles
from {{ layergate_days(ref('buffer_weather_hourly')) }}
