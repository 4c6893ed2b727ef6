name: dbt_otherduck
