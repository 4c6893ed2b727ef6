select
    origin,
    observed_at,
    dt,
    temperature_f,
    wind_mph,
    case
        when visibility_miles < 1 then 'fog or snow'
        when precipitation_inches > 0 then 'wet'
        when wind_mph >= 20 then 'windy'
        else 'fair'
    end as conditions
from {{ layergate_days(ref('ods_weather_hourly')) }}
