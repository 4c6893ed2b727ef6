models:
  - name: buffer_weather_hourly
    description: One row per line of the landed weather files, as received. The source describes their columns.
    config:
      meta: {owner: weather-data, lifecycle: 400d}
    columns:
      - name: dt
        description: "{{ doc('dt') }}"
      - name: _file
        description: "{{ doc('file') }}"
      - name: _change
        description: The row's place in its day.
