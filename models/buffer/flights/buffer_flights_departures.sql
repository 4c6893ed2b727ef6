select * from {{ layergate_files(source('flights', 'departures')) }}
