models:
  - name: app_flights_carrier_ranking
    description: One row per carrier, over all loaded days.
    config:
      meta: {owner: airline-relations, lifecycle: forever}
    columns:
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: airline_name
        description: The registered name.
      - name: flights
        description: "{{ doc('flights') }}"
      - name: on_time_share
        description: Of scheduled flights, those neither late nor cancelled.
      - name: punctuality_rank
        description: 1 is the most punctual. Ties share a rank.
