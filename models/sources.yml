sources:
  - name: flights
    config:
      meta: {owner: flight-data}
    tables:
      - name: departures
        description: One CSV file per day, with a line for each flight scheduled out of New York.
        config:
          meta:
            external_location: "read_csv('data/flights/*.csv', nullstr = 'NA', all_varchar = true, filename = true)"
  - name: weather
    config:
      meta: {owner: weather-data}
    tables:
      - name: hourly
        description: One CSV file per day, with a line for each airport and hour.
        config:
          meta:
            external_location: "read_csv('data/weather/*.csv', nullstr = 'NA', all_varchar = true, filename = true)"
