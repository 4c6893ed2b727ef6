models:
  - name: dwd_flights_status_zip
    description: One row per version of each flight on the board, as of the end of each day.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: flight_id
        description: "{{ doc('flight_id') }}"
      - name: status
        description: scheduled, departed, landed or cancelled.
      - name: departure_delay_minutes
        description: Minutes behind schedule on leaving. NULL until then.
      - name: valid_from
        description: The first day that ended with this version.
      - name: valid_to
        description: The first day that no longer did. 9999-12-31 while the version is current.
