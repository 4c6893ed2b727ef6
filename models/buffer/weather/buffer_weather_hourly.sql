select * from {{ layergate_files(source('weather', 'hourly')) }}
