"""The adapters that have the second level."""

from layergate.engines.generic.known.bigquery import BIGQUERY
from layergate.engines.generic.known.clickhouse import CLICKHOUSE
from layergate.engines.generic.known.redshift import REDSHIFT
from layergate.engines.generic.known.snowflake import SNOWFLAKE
from layergate.engines.generic.known.spark import DATABRICKS, SPARK

KNOWN = {
    "bigquery": BIGQUERY,
    "clickhouse": CLICKHOUSE,
    "databricks": DATABRICKS,
    "redshift": REDSHIFT,
    "snowflake": SNOWFLAKE,
    "spark": SPARK,
}
