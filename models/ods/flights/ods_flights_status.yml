models:
  - name: ods_flights_status
    description: One row per flight that is on the board now.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: flight_id
        description: "{{ doc('flight_id') }}"
      - name: status
        description: scheduled, departed, landed or cancelled.
      - name: departure_delay_minutes
        description: Minutes behind schedule on leaving. NULL until then.
      - name: dt
        description: The day of the row's latest change.
      - name: _first_dt
        description: The day on which the flight was listed.
