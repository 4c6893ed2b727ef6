{{ layergate_current_rows(ref('ods_flights_status_changes'), key=['flight_id']) }}
