name: dbt_otherpg
