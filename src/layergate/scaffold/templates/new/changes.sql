{{ config(materialized='ephemeral') }}

-- The place to rename, convert and derive columns.
<% if new.ingest and new.ingest.cursor %>
-- A delete holds only its key, so a filter here must let `_change.op = 'delete'` through.
<% endif %>
<% include "select.sql" %>
    _change
from {{ ref('<< buffer >>') }}
