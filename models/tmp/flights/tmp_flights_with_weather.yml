models:
  - name: tmp_flights_with_weather
    description: One row per scheduled flight, with the weather at its airport and hour. A step, not for consumers.
    config:
      meta: {owner: analytics, lifecycle: 90d}
    columns:
      - name: flight_id
        description: "{{ doc('flight_id') }}"
      - name: dt
        description: "{{ doc('dt') }}"
      - name: is_cancelled
        description: The flight never left.
      - name: is_late
        description: It left 15 minutes or more behind schedule.
      - name: conditions
        description: NULL where the hour has no reading.
