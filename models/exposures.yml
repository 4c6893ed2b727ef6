exposures:
  - name: morning_report
    type: dashboard
    description: Yesterday's flights, cancellations and delays, for the operations stand-up.
    owner: {name: flight-ops}
    depends_on:
      - ref('app_flights_daily_report')
    config:
      meta: {asset_level: A1, deadline: "09:00", release_to: [file]}

  - name: carrier_scorecard
    type: dashboard
    description: Airlines ranked by punctuality, for the monthly slot review.
    owner: {name: airline-relations}
    depends_on:
      - ref('app_flights_carrier_ranking')
    config:
      meta: {asset_level: A2}

  - name: weather_study
    type: analysis
    description: How much wind, rain and fog add to delays.
    owner: {name: analytics}
    depends_on:
      - ref('app_weather_delays')
    config:
      meta: {asset_level: A4}

  - name: departures_board
    type: application
    description: Each flight's status, as it changes. The manual shows how to release it to Redis.
    owner: {name: flight-ops}
    depends_on:
      - ref('app_flights_board')
    config:
      meta: {asset_level: A3}
