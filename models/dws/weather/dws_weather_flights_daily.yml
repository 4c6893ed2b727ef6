models:
  - name: dws_weather_flights_daily
    description: One row per scheduled day and class of weather.
    config:
      meta: {owner: analytics, lifecycle: forever}
    columns:
      - name: dt
        description: "{{ doc('dt') }}"
      - name: conditions
        description: "The weather at the scheduled hour, or `unknown` where there is no reading."
      - name: flights
        description: "{{ doc('flights') }}"
      - name: cancelled_flights
        description: "{{ doc('cancelled_flights') }}"
      - name: late_flights
        description: "{{ doc('late_flights') }}"
