models:
  - name: dim_flights_airlines
    description: One row per airline.
    config:
      meta: {owner: reference-data, lifecycle: forever}
    columns:
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: airline_name
        description: The registered name.
