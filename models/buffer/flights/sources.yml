sources:
  - name: flights
    config:
      meta: {owner: flight-data}
    tables:
      - name: departures
        description: One CSV file per day, with a line for each flight scheduled out of New York.
        config:
          meta:
            files: {folder: data/flights, format: csv, nulls: [NA], ended: 2013-02-14}
        columns:
          - name: year
            data_type: integer
            description: Of the scheduled day.
          - name: month
            data_type: integer
            description: Of the scheduled day.
          - name: day
            data_type: integer
            description: Of the scheduled day.
          - name: dep_time
            data_type: integer
            description: Local time of leaving as HHMM, up to 2400. NULL if cancelled.
          - name: sched_dep_time
            data_type: integer
            description: Local time as HHMM.
          - name: dep_delay
            data_type: integer
            description: "{{ doc('departure_delay') }}"
          - name: arr_time
            data_type: integer
            description: Local time of arriving as HHMM.
          - name: sched_arr_time
            data_type: integer
            description: Local time as HHMM.
          - name: arr_delay
            data_type: integer
            description: "{{ doc('arrival_delay') }}"
          - name: carrier
            data_type: varchar
            description: "{{ doc('carrier') }}"
          - name: flight
            data_type: integer
            description: The flight number.
          - name: tailnum
            data_type: varchar
            description: "{{ doc('tail_number') }}"
          - name: origin
            data_type: varchar
            description: "{{ doc('origin') }}"
          - name: dest
            data_type: varchar
            description: "{{ doc('destination') }}"
          - name: air_time
            data_type: integer
            description: Minutes in the air.
          - name: distance
            data_type: integer
            description: Miles between the airports.
          - name: hour
            data_type: integer
            description: Of the scheduled local time.
          - name: minute
            data_type: integer
            description: Of the scheduled local time.
          - name: time_hour
            data_type: timestamptz
            description: The start of the scheduled hour.

      - name: status
        description: The Canal change log of one airline's departures board. It is derived from the real flights.
        config:
          meta:
            files:
              folder: data/flight_status
              format: canal
              tables: [board.flight_status]
              key: [flight_id]
              ended: 2013-02-14
        columns:
          - name: flight_id
            data_type: varchar
            description: "{{ doc('flight_id') }}"
          - name: status
            data_type: varchar
            description: scheduled, departed, landed or cancelled.
          - name: delay_minutes
            data_type: integer
            description: Minutes behind schedule on leaving. NULL until then.
