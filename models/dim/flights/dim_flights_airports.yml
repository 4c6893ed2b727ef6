models:
  - name: dim_flights_airports
    description: One row per airport, with those in Puerto Rico and the Virgin Islands that flights go to.
    config:
      meta: {owner: reference-data, lifecycle: forever}
    columns:
      - name: airport
        description: The FAA code.
      - name: airport_name
        description: As OpenFlights gives it.
      - name: latitude
        description: Degrees north.
      - name: longitude
        description: Degrees east.
