models:
  - name: buffer_weather_hourly
    description: One row per line of the landed weather files, as received.
    config:
      meta: {owner: weather-data, lifecycle: forever}
    columns:
      - name: origin
        description: "{{ doc('origin') }}"
      - name: year
        description: Of the local day.
      - name: month
        description: Of the local day.
      - name: day
        description: Of the local day.
      - name: hour
        description: Local. It repeats when the clocks go back.
      - name: temp
        description: Degrees Fahrenheit.
      - name: dewp
        description: Dew point in degrees Fahrenheit.
      - name: humid
        description: Relative humidity in percent.
      - name: wind_dir
        description: Degrees from north.
      - name: wind_speed
        description: Miles per hour.
      - name: wind_gust
        description: Miles per hour. NULL without gusts.
      - name: precip
        description: Inches in the hour.
      - name: pressure
        description: Millibars at sea level.
      - name: visib
        description: Visibility in miles.
      - name: time_hour
        description: "{{ doc('observed_at') }}"
      - name: _file
        description: "{{ doc('file') }}"
      - name: dt
        description: "{{ doc('dt') }}"
