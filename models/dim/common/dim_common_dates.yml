models:
  - name: dim_common_dates
    description: One row per day from 2009-12-28 to 2037-05-14.
    config:
      meta: {owner: reference-data, lifecycle: forever}
    columns:
      - name: calendar_date
        description: "Join `dt` to it."
      - name: weekday
        description: Its English name.
      - name: is_weekend
        description: Saturday or Sunday.
