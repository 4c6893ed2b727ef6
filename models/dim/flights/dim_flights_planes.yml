models:
  - name: dim_flights_planes
    description: One row per registered aircraft.
    config:
      meta: {owner: reference-data, lifecycle: forever}
    columns:
      - name: tail_number
        description: The registration.
      - name: manufacturer
        description: As registered, so one maker can have several spellings.
      - name: year_built
        description: NULL where the registry has none.
      - name: seats
        description: As registered, not as fitted.
