select * from {{ layergate_files(source('<< new.name >>', '<< new.table >>')) }}
