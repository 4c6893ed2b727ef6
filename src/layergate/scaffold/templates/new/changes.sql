{{ config(materialized='ephemeral') }}

-- The place to rename, convert and derive columns.
<% include "select.sql" %>
    _change
from {{ ref('<< buffer >>') }}
