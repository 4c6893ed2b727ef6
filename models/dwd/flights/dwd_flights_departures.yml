models:
  - name: dwd_flights_departures
    description: One row per scheduled flight, with its destination and aircraft.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: flight_id
        description: "{{ doc('flight_id') }}"
      - name: dt
        description: "{{ doc('dt') }}"
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: origin
        description: "{{ doc('origin') }}"
      - name: destination
        description: "{{ doc('destination') }}"
      - name: destination_name
        description: NULL where the airports file lacks the airport.
      - name: tail_number
        description: "{{ doc('tail_number') }}"
      - name: manufacturer
        description: NULL where the registry lacks the aircraft.
      - name: scheduled_at
        description: "{{ doc('scheduled_at') }}"
      - name: departure_delay_minutes
        description: "{{ doc('departure_delay') }}"
      - name: arrival_delay_minutes
        description: "{{ doc('arrival_delay') }}"
      - name: distance_miles
        description: Between the airports.
      - name: is_cancelled
        description: The flight never left.
      - name: is_late
        description: It left 15 minutes or more behind schedule.
