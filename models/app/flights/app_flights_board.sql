{{ config(unique_key='flight_id') }}
select flight_id, status, departure_delay_minutes
from {{ ref('dwd_flights_status_zip') }}
where valid_to = date '9999-12-31'
