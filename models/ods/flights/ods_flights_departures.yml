models:
  - name: ods_flights_departures
    description: One row per scheduled flight, under the warehouse's names and units.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: flight_id
        description: "{{ doc('flight_id') }}"
      - name: dt
        description: "{{ doc('dt') }}"
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: flight_number
        description: An airline can use one number twice a day.
      - name: tail_number
        description: "{{ doc('tail_number') }}"
      - name: origin
        description: "{{ doc('origin') }}"
      - name: destination
        description: "{{ doc('destination') }}"
      - name: scheduled_at
        description: "{{ doc('scheduled_at') }}"
      - name: departure_delay_minutes
        description: "{{ doc('departure_delay') }}"
      - name: arrival_delay_minutes
        description: "{{ doc('arrival_delay') }}"
      - name: distance_miles
        description: Between the airports.
