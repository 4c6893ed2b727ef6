select * from {{ layergate_files(source('flights', 'status')) }}
