import json
from decimal import Decimal
from uuid import uuid4

import owning
import pytest
from delivering import deliver
from opensearchpy import OpenSearch

import nightly
from layergate.errors import UserError
from partitions.test_upgrade import old_release  # noqa: F401


@pytest.fixture
def search(project, opensearch_port):
    client = OpenSearch([{"host": "127.0.0.1", "port": opensearch_port}])
    client.prefix = f"p{uuid4().hex[:8]}_"
    nightly.set_up(project, "ops")
    client.url = f"opensearch+http://127.0.0.1:{opensearch_port}/{client.prefix}"
    project.write("layergate.yml", {"destinations": {"ops": client.url}})
    return client


def indexes(search):
    return sorted(search.indices.get(index=f"{search.prefix}*"))


def test_a_reader_only_ever_sees_a_whole_release_and_old_indexes_go(project, search):
    def read():
        sums = {name: {"sum": {"field": name}} for name in ("amount", "total")}
        both = f"{search.prefix}app_orders,{search.prefix}app_totals"
        return tuple(
            int(one["value"])
            for one in search.search(index=both, body={"size": 0, "aggs": sums})["aggregations"].values()
        )

    nightly.nights(
        project,
        read,
        lambda: any(
            "padding" in m["mappings"]["properties"]
            for m in search.indices.get_mapping(index=f"{search.prefix}*").values()
        ),
    )
    assert len(indexes(search)) == 6


def test_values_arrive_exactly_and_can_be_searched(project, search):
    columns = """12345678901234567890.12::decimal(22, 2) as money, 'it''s "航班" {{x}}' as "a b", date '2024-02-29' as day,
        timestamptz '2024-03-01 12:00:00.5+02' as z, timestamp '2024-03-10 02:30' as t, [{'a': 1}] as nested, null::int as nothing"""
    project.rows(f"create table input as select 1 as amount, {columns}")
    project.build()
    found = search.transport.get_connection().perform_request(
        "GET", f"/{search.prefix}app_orders/_search?q=day:2024-02-29"
    )[2]
    assert json.loads(found, parse_float=Decimal)["hits"]["hits"][0]["_source"] == {
        "amount": 1, "money": Decimal("12345678901234567890.12"), "a b": 'it\'s "航班" {{x}}', "day": "2024-02-29",
        "z": "2024-03-01T10:00:00.5Z", "t": "2024-03-10T02:30:00", "nested": [{"a": 1}], "nothing": None,
    }  # fmt: skip


def test_a_foreign_index_and_a_refused_row_leave_the_aliases_and_quote_no_value(project, search):
    search.indices.create(index=f"{search.prefix}app_totals")
    nightly.load(project, 1)
    assert "did not create" in project.build(passes=False)
    search.indices.delete(index=f"{search.prefix}app_totals")
    project.build()
    nightly.load(project, 2, more=", 170141183460469231731687303715884105727::hugeint as huge")
    output = project.build(passes=False)
    assert "refused a row of app_orders, in `huge`" in output
    assert "170141" not in output
    assert search.search(index=f"{search.prefix}app_totals")["hits"]["hits"][0]["_source"] == {"total": 1000}


def total(search):
    return search.search(index=f"{search.prefix}app_totals")["hits"]["hits"][0]["_source"]["total"]


def test_only_its_owner_releases_to_an_index(project, search):
    owning.only_its_owner_releases(project, "ops", lambda: total(search))


def test_products_share_the_alias_of_releases(search):
    def read():
        rows = [hit["_source"] for hit in search.search(index=f"{search.prefix}_layergate_release")["hits"]["hits"]]
        assert {row["released_at"] for row in rows} == {"2024-03-02T01:30:00Z"}
        return {(row["product"], row["table_name"], row["data_date"] and int(row["data_date"][-2:])) for row in rows}

    owning.products_share_the_table_of_releases(search.url, read)


def test_indexes_of_0_2_0_stay_with_their_ledger(tmp_path, old_release, search):  # noqa: F811
    settings = {"destinations": {"ops": search.url}}
    owning.a_release_of_0_2_0_stays_with_its_ledger(tmp_path, old_release, "ops", settings, lambda: total(search))


def test_wide_rows_go_in_requests_that_a_small_limit_takes(search):
    """The server takes 1 MB in a request."""
    deliver(search.url, wide="select repeat('航', 4000) as note from range(1000)")
    assert search.count(index=f"{search.prefix}wide")["count"] == 1000


def test_aliases_keep_their_filters(search):
    rows, own, other = "select i as id, i % 2 as hidden from range({}) t(i)", f"{search.prefix}t", f"{search.prefix}few"
    deliver(search.url, t=rows.format(4))
    [index] = [name for name in indexes(search) if "_layergate_release" not in name]
    for alias in (own, other):
        search.indices.put_alias(
            index=index, name=alias, body={"filter": {"bool": {"must_not": {"term": {"hidden": 1}}}}}
        )
    deliver(search.url, t=f"select *, 1 as added from ({rows.format(10)})")
    with pytest.raises(UserError, match="would drop `hidden`"):
        deliver(search.url, t="select 1 as id")
    assert [search.count(index=alias)["count"] for alias in (own, other)] == [5, 5]
