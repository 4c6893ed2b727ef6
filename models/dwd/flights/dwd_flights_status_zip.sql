-- depends_on: {{ ref('ods_flights_status') }}, so that changes which its rules block do not become history.
{{ layergate_zipper(ref('ods_flights_status_changes'), key=['flight_id']) }}
