seeds:
  - name: airlines
    description: One row per airline, as published.
    config:
      meta: {owner: reference-data}
      column_types: {carrier: varchar, name: varchar}
  - name: airports
    description: One row per airport, from OpenFlights. It has none in Puerto Rico or the Virgin Islands.
    config:
      meta: {owner: reference-data}
      column_types:
        {faa: varchar, name: varchar, lat: double precision, lon: double precision, alt: integer, tz: integer, dst: varchar, tzone: varchar}
  - name: territory_airports
    description: The four airports in Puerto Rico and the Virgin Islands that flights go to, from OpenFlights.
    config:
      meta: {owner: reference-data}
      column_types: {faa: varchar, name: varchar, lat: double precision, lon: double precision}
  - name: planes
    description: One row per aircraft in the FAA's registry. It lacks about a sixth of the tail numbers flown.
    config:
      meta: {owner: reference-data}
      column_types:
        tailnum: varchar
        year: integer
        type: varchar
        manufacturer: varchar
        model: varchar
        engines: integer
        seats: integer
        speed: integer
        engine: varchar
