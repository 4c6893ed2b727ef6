# yaml-language-server: $schema=.schemas/layergate.json
# With this file in place, `dbt build` audits each model before it is published. Every key is optional.

timezone: UTC  # where a business day starts and ends, such as America/New_York

# A view stores no rows, so it cannot hold one back. This builds those that have a test or a critical rule as tables.
# views: store

# A failure shows the checked columns, the key and the day of a few rows. `rows` shows whole rows, and `none` no rows.
# samples: keys

# A model's layer is its folder. Names and order are yours; these are the defaults.
# layers:
#   buffer: {reads: [source]}
#   ods:    {reads: [source, buffer]}
#   dim:    {reads: [seed, ods, dim, tmp]}
#   dwd:    {reads: [ods, dim, dwd, tmp]}
#   tmp:    {reads: [ods, dim, dwd, dws, tmp]}
#   dws:    {reads: [dwd, dim, dws, tmp]}
#   app:    {reads: [dws, dwd, dim, tmp]}

# Where runs, waivers and incidents are kept. Default: in a PostgreSQL warehouse itself, and otherwise in this file.
# ledger: sqlite:///.layergate/ledger.db
