models:
  - name: app_flights_carrier_ranking
    description: One row per carrier that flew in the last 30 loaded days.
    config:
      meta: {owner: airline-relations, lifecycle: forever}
    columns:
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: airline_name
        description: The registered name.
      - name: flights
        description: "{{ doc('flights') }}"
      - name: late_share
        description: Of scheduled flights, from 0 to 1.
      - name: punctuality_rank
        description: 1 has the smallest late share. Ties share a rank.
