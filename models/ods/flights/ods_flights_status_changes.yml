models:
  - name: ods_flights_status_changes
    description: One row per change to the board, under the warehouse's names.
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
        description: The day of the change.
      - name: _change
        description: As in the buffer.
