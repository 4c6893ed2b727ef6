models:
  - name: buffer_flights_departures
    description: One row per line of the landed flight files, as received. The source describes their columns.
    config:
      meta: {owner: flight-data, lifecycle: 400d}
    columns:
      - name: dt
        description: "{{ doc('dt') }}"
      - name: _file
        description: "{{ doc('file') }}"
      - name: _change
        description: The row's place in its day.
