models:
  - name: app_flights_daily_report
    description: One row per scheduled day, for the morning report.
    config:
      meta: {owner: flight-ops, lifecycle: forever}
    columns:
      - name: dt
        description: "{{ doc('dt') }}"
      - name: weekday
        description: Its English name.
      - name: flights
        description: "{{ doc('flights') }}"
      - name: cancelled_flights
        description: "{{ doc('cancelled_flights') }}"
      - name: late_flights
        description: "{{ doc('late_flights') }}"
      - name: cancelled_share
        description: Of scheduled flights, from 0 to 1.
