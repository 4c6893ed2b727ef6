sources:
  - name: weather
    config:
      meta: {owner: weather-data}
    tables:
      - name: hourly
        description: One CSV file per day, with a line for each airport and hour.
        config:
          meta:
            files: {folder: data/weather, format: csv, nulls: [NA], ended: 2013-02-14}
        columns:
          - name: origin
            data_type: varchar
            description: "{{ doc('origin') }}"
          - name: year
            data_type: integer
            description: Of the local day.
          - name: month
            data_type: integer
            description: Of the local day.
          - name: day
            data_type: integer
            description: Of the local day.
          - name: hour
            data_type: integer
            description: Local. It repeats when the clocks go back.
          - name: temp
            data_type: double
            description: Degrees Fahrenheit.
          - name: dewp
            data_type: double
            description: Dew point in degrees Fahrenheit.
          - name: humid
            data_type: double
            description: Relative humidity in percent.
          - name: wind_dir
            data_type: integer
            description: Degrees from north.
          - name: wind_speed
            data_type: double
            description: Miles per hour.
          - name: wind_gust
            data_type: double
            description: Miles per hour. NULL without gusts.
          - name: precip
            data_type: double
            description: Inches in the hour.
          - name: pressure
            data_type: double
            description: Millibars at sea level.
          - name: visib
            data_type: double
            description: Visibility in miles.
          - name: time_hour
            data_type: timestamptz
            description: "{{ doc('observed_at') }}"
