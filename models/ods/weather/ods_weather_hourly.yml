models:
  - name: ods_weather_hourly
    description: One row per airport and hour, under the warehouse's names and units.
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
      - name: precipitation_inches
        description: In the hour.
      - name: visibility_miles
        description: Capped at 10.
