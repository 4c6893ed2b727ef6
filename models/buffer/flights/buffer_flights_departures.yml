models:
  - name: buffer_flights_departures
    description: One row per line of the landed flight files, as received.
    config:
      meta: {owner: flight-data, lifecycle: forever}
    columns:
      - name: year
        description: Of the scheduled day.
      - name: month
        description: Of the scheduled day.
      - name: day
        description: Of the scheduled day.
      - name: dep_time
        description: Local time of leaving as HHMM, up to 2400. NULL if cancelled.
      - name: sched_dep_time
        description: Local time as HHMM.
      - name: dep_delay
        description: "{{ doc('departure_delay') }}"
      - name: arr_time
        description: Local time of arriving as HHMM.
      - name: sched_arr_time
        description: Local time as HHMM.
      - name: arr_delay
        description: "{{ doc('arrival_delay') }}"
      - name: carrier
        description: "{{ doc('carrier') }}"
      - name: flight
        description: The flight number.
      - name: tailnum
        description: "{{ doc('tail_number') }}"
      - name: origin
        description: "{{ doc('origin') }}"
      - name: dest
        description: "{{ doc('destination') }}"
      - name: air_time
        description: Minutes in the air.
      - name: distance
        description: Miles between the airports.
      - name: hour
        description: Of the scheduled local time.
      - name: minute
        description: Of the scheduled local time.
      - name: time_hour
        description: The start of the scheduled hour.
      - name: _file
        description: "{{ doc('file') }}"
      - name: dt
        description: "{{ doc('dt') }}"
