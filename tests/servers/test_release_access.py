"""A release gives nobody more access, and works under a server's own rules."""

from uuid import uuid4

import pytest
import sqlalchemy as sa
from delivering import deliver

from layergate.errors import UserError

ORDERS = "select * from (values (1, 'east', 'a'), (2, 'west', 'b')) t(id, region, secret)"
WIDER = f"select id::varchar as id, region, secret, 5 as added from ({ORDERS})"
on_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)
on_mariadb = pytest.mark.parametrize("database", ["mariadb"], indirect=True)


def url(database, user=None):
    return database.url.set(drivername=database.url.get_backend_name(), username=user).render_as_string()


def execute(database, *statements, user=None):
    with sa.create_engine(database.url.set(username=user), poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


def users(database, count):
    names = [f"u{uuid4().hex[:12]}" for _ in range(count)]
    host = "" if database.name == "postgresql" else "@localhost"
    execute(database, *(f"create user {name}{host}" for name in names))
    return names


@on_postgresql
@pytest.mark.parametrize("forced", ["force", "no force"])
def test_policies_column_grants_and_the_owner_outlive_a_change_of_columns(database, forced):
    loader, owner, east, narrow, stranger = users(database, 5)
    execute(database, f"grant create on schema public to {loader}, {owner}", f"grant {owner} to {loader}")
    deliver(url(database, loader), orders=ORDERS)
    execute(
        database,
        f"alter table orders owner to {owner}, enable row level security, {forced} row level security",
        "create policy east on orders for select using (region = 'east')",
        f"grant select on orders to {east}",
        f"grant select (id) on orders to {narrow}",
        f"alter default privileges for role {loader} grant select on tables to {stranger}",
    )
    guards = "select relowner, relacl::text, relrowsecurity, relforcerowsecurity from pg_class where relname = 'orders'"
    before = execute(database, guards)
    for _ in range(2):
        deliver(url(database, loader), orders=WIDER)
        assert execute(database, guards) == before
        assert execute(database, "select count(*) from orders") == [(2,)]
        assert execute(database, "select id, added from orders", user=east) == [("1", 5)]
        assert execute(database, "select id from orders", user=narrow) == [("1",)]
    for user, column in ((narrow, "secret"), (narrow, "added"), (stranger, "id")):
        with pytest.raises(sa.exc.DBAPIError, match="permission denied"):
            execute(database, f"select {column} from orders", user=user)

    for columns in ("id, secret", "id, 1 as region"):
        with pytest.raises(UserError, match=r'policy east on table orders depends on column "?region'):
            deliver(url(database, loader), orders=f"select {columns} from ({ORDERS})")
    assert execute(database, "select id, added from orders", user=east) == [("1", 5)]


@on_postgresql
def test_a_reader_whose_snapshot_is_older_than_a_change_of_columns_sees_one_whole_release(database):
    deliver(url(database), orders=ORDERS, totals="select 1.5 as total, time '09:30' as t")
    execute(database, "create view report as select total, t from totals")
    with database.begin() as reader:
        reader.exec_driver_sql("select 1")
        deliver(url(database), orders=WIDER, totals="select 2.5 as total, time '09:30' as t")
        assert reader.exec_driver_sql("select sum(added), (select total from report) from orders").one() == (10, 2.5)


@on_postgresql
@pytest.mark.parametrize("is_published_first", [True, False])
def test_a_publication_of_all_tables(database, is_published_first):
    if not is_published_first:
        deliver(url(database), orders=ORDERS)
    execute(database, "create publication everything for all tables")
    for rows, first in ((ORDERS, 1), (f"{ORDERS} where id = 2", 2), (WIDER, "1"), (f"{WIDER} where id = '2'", "2")):
        deliver(url(database), orders=rows)
        assert execute(database, "select min(id) from orders") == [(first,)]
    assert set(execute(database, "select tablename from pg_publication_tables")) == {
        ("orders",),
        ("_layergate_release",),
    }


@on_mariadb
def test_column_grants_outlive_a_change_of_columns(database):
    [narrow] = users(database, 1)
    deliver(url(database), orders=ORDERS)
    execute(database, f"grant select (id) on orders to {narrow}@localhost")
    deliver(url(database), orders=WIDER)
    assert execute(database, "select id from orders", user=narrow) == [("1",), ("2",)]
    for column in ("secret", "added"):
        with pytest.raises(sa.exc.DBAPIError, match="denied"):
            execute(database, f"select {column} from orders", user=narrow)


@on_mariadb
def test_a_server_that_requires_primary_keys(database):
    execute(database, "set global innodb_force_primary_key = on")
    try:
        for rows, expected in (("1", (1,)), ("2", (2,)), ("3 as id, 4", (3, 4))):
            deliver(url(database), orders=f"select {rows} as n from range(2)")
            assert execute(database, "select * from orders") == [expected] * 2
    finally:
        execute(database, "set global innodb_force_primary_key = off")


def test_a_name_is_measured_as_the_server_measures_it(database):
    name = "订单" * 11
    if database.name == "postgresql":  # which would cut it short without a word
        with pytest.raises(UserError, match="limit of 63 bytes"):
            deliver(url(database), orders=f'select 1 as "{name}"')
        return
    for value in (1, 2):
        deliver(url(database), **{name: f'select {value} as "{name}"'})
        assert execute(database, f"select `{name}` from `{name}`") == [(value,)]
    with pytest.raises(UserError, match="limit of 64 characters"):
        deliver(url(database), orders=f'select 1 as "{name * 3}"')
