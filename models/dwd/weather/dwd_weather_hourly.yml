models:
  - name: dwd_weather_hourly
    description: One row per airport and hour, with the weather put in a class.
    config:
      meta: {owner: weather-data, lifecycle: forever}
    columns:
      - name: origin
        description: "{{ doc('origin') }}"
      - name: observed_at
        description: "{{ doc('observed_at') }}"
      - name: dt
        description: "{{ doc('dt') }}"
      - name: temperature_f
        description: Degrees Fahrenheit.
      - name: wind_mph
        description: Sustained, without gusts.
      - name: conditions
        description: "The hour's weather: fair, windy, wet, or fog or snow."
