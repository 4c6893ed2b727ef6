"""Values that a reader can tell apart have different checksums, and no setting changes a checksum."""

from itertools import combinations
from random import Random

import duckdb
import pytest

from layergate.warehouse.duck import DuckDB

NUMBERS, FLOATS = ["0", "-1", "1", "256"], ["0", "'-0'", "12345.61", "12345.64", "'nan'", "'infinity'", "1e-30"]
MOMENTS = ["'2024-10-27 00:30:00+00'", "'2024-10-27 01:30:00+00'", "'2024-10-27 01:30:00.000001+00'", "'infinity'"]
TEXTS = ["''", "' '", "'a'", "'A'", "'a '", "'NULL'", "'a,b'", "'\"'", "chr(233)", "'e' || chr(769)"]
COMMON = {
    **dict.fromkeys(["smallint", "integer", "bigint"], NUMBERS),
    **dict.fromkeys(["decimal(9, 2)", "decimal(38, 2)"], ("0", "-0.01", "0.01")),
    "real": FLOATS,
    "double precision": [*FLOATS, "0.3", "0.30000000000000004"],
    "boolean": ["true", "false"],
    "varchar": TEXTS,
    "bytea": ["''", "'a'", "'A'"],
    "uuid": ["'80000000-0000-0000-0000-000000000000'", "'7fffffff-ffff-ffff-ffff-ffffffffffff'"],
    "date": ["'1970-01-01'", "'2024-01-02'", "'2024-02-01'"],
    "time": ["'00:00'", "'24:00'", "'00:00:00.000001'"],
    "timetz": ["'12:00:00+01'", "'11:00:00+00'"],
    **dict.fromkeys(["timestamp", "timestamptz"], MOMENTS),
    "interval": ["'1 month'", "'30 days'", "'1 day'", "'24 hours'", "'0 days'"],
    "json": ["'null'", "'1'", "'\"1\"'", "'[]'", "'{}'"],
}
OWN = {
    "duckdb": {
        **dict.fromkeys(["hugeint", "bignum"], (*NUMBERS, "18446744073709551616")),
        "varchar collate nocase": TEXTS,
        "enum('a', 'b')": ["'a'", "'b'"],
        "bit": ["'0'", "'00'"],
        "timestamptz_ns": [*MOMENTS, "'2024-10-27 01:30:00.000000001+00'"],
        "variant": ["1", "'1'", "[1]", "['1']"],
        "int[][]": ["[]", "[[]]", "[null]", "[[1], [2]]", "[[1, 2]]", "[[], [1, 2]]"],
        "hugeint[2]": ["[0, 0]", "[0, -1]", "[-1, 0]"],
        "struct(a int, b struct(c int, d hugeint))": ["(null, null)", "(1, (2, 0))", "(2, (1, 0))", "(1, (2, -1))"],
        "struct(a timestamptz, b varchar)[]": ["[null]", "[(null, null)]", *(f"[({m}, 'a')]" for m in MOMENTS)],
        "map(varchar, double)": ["map {}", "map {'a': 0}", "map {'a': null}", "map {'a': '-0'::double}"],
        "union(a int, b bigint)": ["union_value(a := 1)", "union_value(b := 1)", "union_value(a := null)"],
    },
    "postgres": {
        "numeric": ["1", "1.0", "'nan'"],
        "bpchar": ["'a'", "'a '"],
        "money": ["0", "0.01"],
        "point": ["'(0.3,1)'", "'(0.30000000000000004,1)'"],
        "tstzrange": ["'empty'", *(f"tstzrange({moment}, null)" for moment in MOMENTS)],
        "int[][]": ["'{{1},{2}}'", "'{{1,2}}'", "'{1,2}'", "'[0:1]={1,2}'"],
        "aclitem": ["'etl=r/etl'", "'etl=w/etl'"],
    },
}
SETTINGS = {
    "duckdb": [
        "set TimeZone = 'Europe/Berlin'",
        "set default_collation = 'nocase.noaccent'",
        "set Calendar = 'japanese'",
    ],
    "postgres": [
        *("set TimeZone = 'Europe/Berlin'", "set extra_float_digits = 0", "set DateStyle = 'German'"),
        *("set IntervalStyle = 'sql_standard'", "set bytea_output = 'escape'"),
    ],
}
pytestmark = pytest.mark.engines("duckdb", "postgres")


@pytest.fixture
def warehouse(engine):
    with duckdb.connect() as local:
        if engine.name == "duckdb":
            yield DuckDB(local)
        else:
            from layergate.engines.postgres.warehouse import Postgres

            yield Postgres(engine.with_tables_of(local))


def stored(warehouse, name, kinds, rows):
    declared = ", ".join(f"c{i} {kind}" for i, kind in enumerate(kinds))
    cast = (", ".join(f"({v})::{k.split(' collate')[0]}" for v, k in zip(row, kinds, strict=True)) for row in rows)
    inserts = "; ".join(f"insert into {name} values ({row})" for row in cast)
    warehouse.run(warehouse.raw_sql(f"create table {name} ({declared}); {inserts}"))
    return warehouse.columns(name)


def values_by_type(engine):
    """Each type alone, and in a list."""
    lists = {f"{kind}[]": ["'{}'" if engine.name == "postgres" else "[]", f"array[null::{kind}]"] for kind in COMMON}
    for kind, values in COMMON.items():
        lists[f"{kind}[]"] += [f"array[({value})::{kind}]" for value in values]
    return {kind: [*values, "null"] for kind, values in (COMMON | lists | OWN[engine.name]).items()}


def test_near_values_differ_and_no_setting_changes_them(engine, warehouse):
    queries = {}
    for number, (kind, values) in enumerate(values_by_type(engine).items()):
        columns = stored(warehouse, f"t{number}", [kind], [[value] for value in values * 2])
        hashes = f"select {warehouse.row_hash(columns)}, count(*) from t{number} group by 1 order by 1"
        groups = f"select count(*) from t{number} group by {warehouse.encoded(columns['c0'])}"
        queries[kind] = hashes, warehouse.rows(hashes), groups, [(2,)] * len(values)
        assert [(rows,) for _, rows in warehouse.rows(hashes)] == [(2,)] * len(values), kind
    for setting in ["select 1", *SETTINGS[engine.name]]:
        warehouse.run(warehouse.raw_sql(setting))
        for kind, (hashes, before, groups, pairs) in queries.items():
            assert (warehouse.rows(hashes), warehouse.rows(groups)) == (before, pairs), (kind, setting)


@pytest.mark.parametrize("seed", range(5))
def test_values_that_swap_places_change_the_checksum(engine, warehouse, seed):
    random, by_type = Random(seed), values_by_type(engine)
    for number, kind in enumerate(random.sample(sorted(by_type), 8)):
        a, b = random.sample(by_type[kind], 2)
        tables = [[(a, a, b), (b, b, a)], [(a, b, a), (b, a, b)], [(a, b, b), (b, a, a)], [(a, a, a), (b, b, b)]]
        sums = []
        for place, rows in enumerate(tables):
            columns = stored(warehouse, name := f"t{number}_{place}", [kind] * 3, rows)
            sums.append(warehouse.value(f"select {warehouse.checksum(columns)} from {name}"))
        assert all(one != other for one, other in combinations(sums, 2)), (kind, a, b)
