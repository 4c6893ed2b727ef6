{{ config(materialized='ephemeral') }}

select
    flight_id,
    status,
    delay_minutes as departure_delay_minutes,
    dt,
    _change
from {{ ref('buffer_flights_status') }}
