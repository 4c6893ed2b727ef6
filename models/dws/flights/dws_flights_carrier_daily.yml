models:
  - name: dws_flights_carrier_daily
    description: One row per carrier and scheduled day.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: dt
        description: "{{ doc('dt') }}"
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: flights
        description: "{{ doc('flights') }}"
      - name: cancelled_flights
        description: "{{ doc('cancelled_flights') }}"
      - name: late_flights
        description: "{{ doc('late_flights') }}"
      - name: delay_minutes
        description: "{{ doc('delay_minutes') }}"
