models:
  - name: dwd_flights_status_weekly
    description: One row per Sunday and flight that was on the board at its end.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: dt
        description: The Sunday.
      - name: flight_id
        description: "{{ doc('flight_id') }}"
      - name: status
        description: scheduled, departed, landed or cancelled.
      - name: departure_delay_minutes
        description: Minutes behind schedule on leaving. NULL until then.
