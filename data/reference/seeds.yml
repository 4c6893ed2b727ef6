seeds:
  - name: airlines
    description: One row per airline, as published.
    config:
      meta: {owner: reference-data}
  - name: airports
    description: One row per airport, from OpenFlights. It has none in Puerto Rico or the Virgin Islands.
    config:
      meta: {owner: reference-data}
      column_types: {alt: integer, tz: integer}
  - name: territory_airports
    description: The four airports in Puerto Rico and the Virgin Islands that flights go to, from OpenFlights.
    config:
      meta: {owner: reference-data}
  - name: planes
    description: One row per aircraft in the FAA's registry. It lacks about a sixth of the tail numbers flown.
    config:
      meta: {owner: reference-data}
      column_types: {year: integer, engines: integer, seats: integer, speed: integer}
