"""Models of every shape. Each is its SQL, and a function that gives its rows without layergate or DuckDB.

In the SQL, `days(x)` stands for `layergate_days(ref('x'))` and `whole(x)` for `ref('x')`. A story can change `$factor`,
and make `[[...]]` part of the select list.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from nights.keyed import changes_of_snapshots, grouped, replay, valid_on, without
from nights.world import COLUMNS, DAY

MODELS = {}


@dataclass(frozen=True)
class Model:
    name: str
    sql: str
    rows: Callable
    """From the world and the tables before it."""
    day: str = "dt"
    before: int = 0
    """How many days back a day's rows look."""
    mixes_days: bool = False

    @property
    def inputs(self):
        return re.findall(r"\b(?:days|whole|ref)\('?(\w+)", self.sql)

    @property
    def is_ephemeral(self):
        return "'ephemeral'" in self.sql


def model(sql, **traits):
    def register(rows):
        MODELS[rows.__name__] = Model(rows.__name__, sql, rows, **traits)
        return rows

    return register


def with_inputs(names):
    """Those models and all that they read, inputs first."""
    needed = set(names)
    for name in reversed(MODELS):
        if name in needed:
            needed.update(MODELS[name].inputs)
    return {name: found for name, found in MODELS.items() if name in needed}


def total(rows, column="qty"):
    return sum(row[column] for row in rows)


def points(world, name, value):
    return {"points": value} if name in world.widened else {}


def last_days(rows, day, length):
    return [row for row in rows if day - length * DAY < row["dt"] <= day]


# Buffers, and a plain ODS with a critical rule and two quarantine rules

for _feed in COLUMNS:
    MODELS[f"buffer_{_feed}"] = Model(
        f"buffer_{_feed}",
        f"select * from {{{{ layergate_files(source('shop', '{_feed}')) }}}}",
        lambda world, tables, feed=_feed: world.feeds[feed].rows(),
    )


def judged_events(world):
    """The rows to publish, and those to quarantine."""
    channels = {row["channel"] for row in world.loaded_seeds["channels"]}
    passed, held = (list(rows) for rows in world.frozen_events)
    for event in world.feeds["events"].rows():
        if not world.has_expired("buffer_events", event["dt"]):
            row = {"event_id": event["event_id"]} | points(world, "ods_events", event["visitor"] + 1) | event
            row |= {"weight": event["visitor"] * world.factors["ods_events"]}
            is_held = row["channel"] not in channels or row["qty"] > world.limits["ods_events"].highest
            (held if is_held else passed).append(row)
    return passed, held


@model("""
    -- depends_on: {{ ref('channels') }}
    select event_id, [[visitor + 1 as points,]] visitor, order_id, channel, qty, event_day, dt, visitor * $factor as weight
    from days(buffer_events)
""")
def ods_events(world, tables):
    return judged_events(world)[0]


# Current rows and zippers


def order_changes(world):
    categories = {row["product"]: row["category"] for row in world.loaded_seeds["products"]}
    return [
        {"id": order["id"]}
        | points(world, "ods_orders_changes", order["revision"] + 1)
        | without(order, "dt")
        | {"category": categories.get(order["product"]), "weight": order["id"] * world.factors["ods_orders_changes"]}
        | {"dt": order["dt"]}
        for order in world.feeds["orders"].rows()
    ]


def order_history(world):
    limits = world.limits["ods_orders"]
    return replay(
        order_changes(world),
        is_critical=lambda row: row["qty"] < limits.lowest,
        is_quarantined=lambda row: row["category"] is None or row["qty"] > limits.highest,
    )


@model("""
    {{ config(materialized='ephemeral') }}
    select id, [[revision + 1 as points,]] product, qty, order_day, revision, op, category, id * $factor as weight, dt, _change
    from whole(buffer_orders) left join whole(products) using (product)
""")
def ods_orders_changes(world, tables):
    return order_changes(world)


@model("""{{ layergate_current_rows(ref('ods_orders_changes'), key=['id'], is_delete="op = 'D'") }}""")
def ods_orders(world, tables):
    return order_history(world).current


@model("""
    -- depends_on: {{ ref('ods_orders') }}
    {{ layergate_zipper(ref('ods_orders_changes'), key=['id'], is_delete="op = 'D'") }}
""")
def dwd_orders_zip(world, tables):
    return order_history(world).versions


@model("{{ config(materialized='ephemeral') }} select id, tier, dt, _change from whole(buffer_customers)")
def ods_customers_changes(world, tables):
    rows = [without(row, "export") for row in tables["buffer_customers"]]
    return changes_of_snapshots(rows, world.feeds["customers"].loaded)


@model("{{ layergate_current_rows(ref('ods_customers_changes'), key=['id']) }}")
def ods_customers(world, tables):
    return replay(tables["ods_customers_changes"]).current


@model("""
    -- depends_on: {{ ref('ods_customers') }}
    {{ layergate_zipper(ref('ods_customers_changes'), key=['id']) }}
""")
def dwd_customers_zip(world, tables):
    return replay(tables["ods_customers_changes"]).versions


@model("{{ layergate_mirror(ref('dwd_orders_zip'), every='day') }}")
def dws_orders_mirror(world, tables):
    return [
        {"dt": day} | row for day in world.feeds["orders"].days() for row in valid_on(tables["dwd_orders_zip"], day)
    ]


@model("{{ layergate_mirror(ref('dwd_customers_zip'), every='week') }}")
def dws_customers_mirror(world, tables):
    sundays = [day for day in world.feeds["customers"].days() if day.isoweekday() == 7]
    return [{"dt": day} | row for day in sundays for row in valid_on(tables["dwd_customers_zip"], day)]


# Business days


@model("""
    select event_day as dt, channel, sum(qty) * $factor as qty
    from days(ods_events, by='event_day') group by event_day, channel
""")
def dws_by_declared(world, tables):
    return [
        {"dt": day, "channel": channel, "qty": total(rows) * world.factors["dws_by_declared"]}
        for (day, channel), rows in grouped(tables["ods_events"], "event_day", "channel").items()
    ]


@model("select event_id, qty, event_day as dt from days(ods_events)")
def dwd_by_inferred(world, tables):
    return [{"event_id": row["event_id"], "qty": row["qty"], "dt": row["event_day"]} for row in tables["ods_events"]]


@model(
    """
    {{ config(meta={'partition': 'order_day'}) }}
    select order_day, count(*) as orders, sum(qty) as qty from days(ods_orders, by='order_day') group by order_day
    """,
    day="order_day",
)
def dws_orders_by_declared(world, tables):
    return [
        {"order_day": day, "orders": len(rows), "qty": total(rows)}
        for (day,), rows in grouped(tables["ods_orders"], "order_day").items()
    ]


@model("select id, category, qty, order_day as dt from days(ods_orders)")
def dwd_orders_by_inferred(world, tables):
    return [
        {"id": row["id"], "category": row["category"], "qty": row["qty"], "dt": row["order_day"]}
        for row in tables["ods_orders"]
    ]


@model("select dt, count(*) as orders from days(ods_orders) group by dt")
def dws_orders_last_changed(world, tables):
    return [{"dt": day, "orders": len(rows)} for (day,), rows in grouped(tables["ods_orders"], "dt").items()]


# Joins


@model(
    "select events.*, channels.fee from days(ods_events) as events left join whole(channels) as channels on events.channel = channels.channel"
)
def dwd_join_seed(world, tables):
    fees = {row["channel"]: row["fee"] for row in tables["channels"]}
    return [row | {"fee": fees.get(row["channel"])} for row in tables["ods_events"]]


@model("""
    select events.event_id, orders.qty, events.dt
    from days(ods_events) as events join whole(ods_orders) as orders on orders.id = events.order_id
""")
def dwd_join_current(world, tables):
    return [
        {"event_id": event["event_id"], "qty": order["qty"], "dt": event["dt"]}
        for event in tables["ods_events"]
        for order in tables["ods_orders"]
        if order["id"] == event["order_id"]
    ]


@model("""
    select events.event_id, orders.qty, events.dt
    from days(ods_events) as events
    join days(dwd_orders_zip) as orders
        on orders.id = events.order_id and orders.valid_from <= events.dt and events.dt < orders.valid_to
""")
def dwd_as_of(world, tables):
    return [
        {"event_id": event["event_id"], "qty": order["qty"], "dt": event["dt"]}
        for event in tables["ods_events"]
        for order in valid_on(tables["dwd_orders_zip"], event["dt"])
        if order["id"] == event["order_id"]
    ]


@model("""
    select events.event_id, customers.tier, events.event_day as dt
    from days(ods_events, by='event_day') as events
    left join days(dwd_customers_zip) as customers
        on customers.id = events.visitor and customers.valid_from <= events.event_day and events.event_day < customers.valid_to
""")
def dwd_as_of_business_day(world, tables):
    def tier(event):
        customers = valid_on(tables["dwd_customers_zip"], event["event_day"])
        return next((row["tier"] for row in customers if row["id"] == event["visitor"]), None)

    return [{"event_id": row["event_id"], "tier": tier(row), "dt": row["event_day"]} for row in tables["ods_events"]]


# Summaries and windows


@model(
    "select dt, [[max(qty) as points,]] channel, sum(qty) * $factor as qty from days(ods_events) group by dt, channel"
)
def dws_daily(world, tables):
    return [
        {"dt": day}
        | points(world, "dws_daily", max(row["qty"] for row in rows))
        | {"channel": channel, "qty": total(rows) * world.factors["dws_daily"]}
        for (day, channel), rows in grouped(tables["ods_events"], "dt", "channel").items()
    ]


@model(
    """
    select calendar.dt, count(distinct events.visitor) as visitors
    from (select distinct dt from days(ods_events)) as calendar
    join days(ods_events, before=6) as events on events.dt between calendar.dt - interval '6' day and calendar.dt
    group by calendar.dt
    """,
    before=6,
)
def dws_weekly_visitors(world, tables):
    events = tables["ods_events"]
    return [
        {"dt": day, "visitors": len(grouped(last_days(events, day, 7), "visitor"))} for (day,) in grouped(events, "dt")
    ]


@model(
    "{{ layergate_rolling(ref('ods_events'), by=['channel'], sums=['qty'], distincts=['visitor'], windows=[2, 4]) }}",
    before=3,
)
def dws_rolling_distinct(world, tables):
    return [
        {"dt": day, "channel": channel}
        | {f"qty_{length}d": total(last_days(rows, day, length)) for length in (2, 4)}
        | {f"visitor_distinct_{length}d": len(grouped(last_days(rows, day, length), "visitor")) for length in (2, 4)}
        for day in world.feeds["events"].days()
        for (channel,), rows in grouped(last_days(tables["ods_events"], day, 4), "channel").items()
    ]


@model("{{ layergate_rolling(ref('dws_daily'), sums=['qty'], windows=[3]) }}", before=2)
def dws_rolling_sum(world, tables):
    windows = {day: last_days(tables["dws_daily"], day, 3) for day in world.feeds["events"].days()}
    return [{"dt": day, "qty_3d": total(rows)} for day, rows in windows.items() if rows]


# Two inputs whose days differ


@model("select dt, qty * $factor as qty from whole(adjustments)")
def tmp_adjustments(world, tables):
    return [{"dt": row["dt"], "qty": row["qty"] * world.factors["tmp_adjustments"]} for row in tables["adjustments"]]


@model("select dt, qty from days(ods_events) union all select dt, qty from days(tmp_adjustments)")
def dwd_union(world, tables):
    return [{"dt": row["dt"], "qty": row["qty"]} for row in tables["ods_events"] + tables["tmp_adjustments"]]


@model("""
    with sold as (select dt, sum(qty) as qty from days(ods_events) group by dt),
    adjusted as (select dt, sum(qty) as qty from days(tmp_adjustments) group by dt)
    select coalesce(sold.dt, adjusted.dt) as dt, sold.qty as sold, adjusted.qty as adjusted
    from sold full join adjusted on sold.dt = adjusted.dt
""")
def dws_full_join(world, tables):
    sold, adjusted = (
        {day: total(rows) for (day,), rows in grouped(tables[name], "dt").items()}
        for name in ("ods_events", "tmp_adjustments")
    )
    return [{"dt": day, "sold": sold.get(day), "adjusted": adjusted.get(day)} for day in sold | adjusted]


# Models that mix days


@model("select dt, sum(sum(qty)) over (order by dt) as qty from days(ods_events) group by dt", mixes_days=True)
def dws_running_total(world, tables):
    days = dict(sorted(grouped(tables["ods_events"], "dt").items()))
    return [{"dt": day, "qty": qty} for (day,), qty in zip(days, accumulate(map(total, days.values())), strict=True)]


@model(
    """
    select visitor, event_id, dt from (
        select *, row_number() over (partition by visitor order by dt desc, event_id desc) as place from days(ods_events)
    ) as ranked
    where place = 1
    """,
    mixes_days=True,
)
def dwd_last_visit(world, tables):
    visitors = grouped(tables["ods_events"], "visitor").values()
    last = [max(rows, key=lambda row: (row["dt"], row["event_id"])) for rows in visitors]
    return [{column: row[column] for column in ("visitor", "event_id", "dt")} for row in last]


@model(
    "select cast(date_trunc('month', dt) as date) as dt, sum(qty) as qty from days(ods_events) group by 1",
    mixes_days=True,
)
def dws_monthly(world, tables):
    months = grouped([row | {"dt": row["dt"].replace(day=1)} for row in tables["ods_events"]], "dt")
    return [{"dt": month, "qty": total(rows)} for (month,), rows in months.items()]


@model(
    """
    select visitor, min(dt) as dt from days(ods_events)
    {% if is_incremental() %} where visitor not in (select visitor from {{ this }}) {% endif %}
    group by visitor
    """,
    mixes_days=True,
)
def dwd_first_visit(world, tables):
    return [
        {"visitor": visitor, "dt": min(row["dt"] for row in rows)}
        for (visitor,), rows in grouped(tables["ods_events"], "visitor").items()
    ]


SHAPES = [name for name in MODELS if not name.startswith(("buffer_", "tmp_", "ods_"))]


def from_scratch(world):
    """Every model's rows and every quarantine's keys and days, as if nothing had expired."""
    tables = dict(world.loaded_seeds)
    for name, found in world.models.items():
        tables[name] = found.rows(world, tables)
        if name in world.closed:
            through, booked = world.closed[name]
            tables[name] = booked + [row for row in tables[name] if row[found.day] > through]
    tables = {name: tables[name] for name, found in world.models.items() if not found.is_ephemeral}
    if "ods_events" in tables:
        held = judged_events(world)[1]
        tables["ods_events__quarantine"] = [{"event_id": row["event_id"], "_day": row["dt"]} for row in held]
    if "ods_orders" in tables:
        held = order_history(world).set_aside
        tables["ods_orders__quarantine"] = [{"id": row["id"], "_day": row["dt"]} for row in held]
    return tables
