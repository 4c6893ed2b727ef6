models:
  - name: dws_flights_carrier_rolling
    description: One row per day and carrier that flew in the 90 days up to it.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: dt
        description: The last day of each window.
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: flights_7d
        description: Scheduled flights in the last 7 days.
      - name: flights_30d
        description: Scheduled flights in the last 30 days.
      - name: flights_90d
        description: Scheduled flights in the last 90 days.
      - name: late_flights_7d
        description: Late departures in the last 7 days.
      - name: late_flights_30d
        description: Late departures in the last 30 days.
      - name: late_flights_90d
        description: Late departures in the last 90 days.
