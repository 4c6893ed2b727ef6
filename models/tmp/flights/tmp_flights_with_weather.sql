select
    departures.flight_id,
    departures.dt,
    departures.is_cancelled,
    departures.is_late,
    weather.conditions
from {{ layergate_days(ref('dwd_flights_departures')) }} as departures
left join {{ layergate_days(ref('dwd_weather_hourly')) }} as weather
    on departures.dt = weather.dt
    and departures.origin = weather.origin
    and departures.scheduled_at >= weather.observed_at
    and departures.scheduled_at < weather.observed_at + interval '1' hour
