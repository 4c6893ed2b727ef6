models:
  - name: app_flights_board
    description: One row per flight on the departures board, with its latest status.
    config:
      meta: {owner: flight-ops, lifecycle: forever}
    columns:
      - name: flight_id
        description: "{{ doc('flight_id') }}"
      - name: status
        description: scheduled, departed, landed or cancelled.
      - name: departure_delay_minutes
        description: Minutes behind schedule on leaving. NULL until then.
