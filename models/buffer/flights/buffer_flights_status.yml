models:
  - name: buffer_flights_status
    description: One row per changed row in the board's log, as received. The source describes its columns.
    config:
      meta: {owner: flight-data, lifecycle: 400d}
    columns:
      - name: dt
        description: "{{ doc('dt') }}"
      - name: _file
        description: "{{ doc('file') }}"
      - name: _change
        description: The row's place in the log, and whether it is an upsert or a delete.
