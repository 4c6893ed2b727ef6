models:
  - name: app_weather_delays
    description: One row per class of weather, over all loaded days.
    config:
      meta: {owner: analytics, lifecycle: forever}
    columns:
      - name: conditions
        description: "The weather at the scheduled hour, or `unknown` where there is no reading."
      - name: flights
        description: "{{ doc('flights') }}"
      - name: late_share
        description: Of scheduled flights, from 0 to 1.
      - name: cancelled_share
        description: Of scheduled flights, from 0 to 1.
