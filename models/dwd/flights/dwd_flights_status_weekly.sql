{{ layergate_mirror(ref('dwd_flights_status_zip'), every='week') }}
