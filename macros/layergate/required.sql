{# layergate 0.7.0. Written by `layergate init`; do not edit. #}

{# The on-run-start hook. Without the package nothing would be audited, so dbt must not go on. #}
{% macro layergate_required() %}
  {%- if execute and flags.WHICH != 'compile' and flags.WHICH != 'generate' and layergate_version is not defined -%}
    {%- if not dbt_version.startswith('1.') -%}
      {{ exceptions.raise_compiler_error(
        "This project is gated by layergate, and dbt " ~ dbt_version ~ " cannot be gated: it loads no Python plugins. "
        ~ "Run it with dbt-core 1.10 to 1.13."
      ) }}
    {%- endif -%}
    {{ exceptions.raise_compiler_error(
      "This project is gated by layergate, which is not active. Install it in the same environment as dbt, "
      ~ "and keep layergate.yml beside dbt_project.yml."
    ) }}
  {%- endif -%}
{% endmacro %}
