"""The tables that generated queries read, their rows, and the changes that a night makes to them."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

# The days take in a change of the session's clocks, and a day of the project is not a day of the session.
SESSION_ZONE, PROJECT_ZONE = "America/New_York", "Asia/Tokyo"
DAYS = [date(2024, 3, 7) + timedelta(n) for n in range(6)]
OPEN = date(2024, 4, 1)
TABLES = {
    "a": {"k": "int", "n": "int", "dt": "date", "seen": "date"},
    "b": {"seen": "date", "n": "int", "dt": "date", "k": "int"},
    "c": {"k": "int", "n": "int", "dt": "timestamp", "seen": "date"},
    "e": {"k": "int", "n": "int", "dt": "timestamptz", "seen": "timestamp"},
    "f": {"k": "int", "n": "int", "dt": "text", "seen": "timestamptz"},
    "z": {"k": "int", "n": "int", "valid_from": "date", "valid_to": "date"},
}


def day_of(value, zone=PROJECT_ZONE):
    if isinstance(value, datetime):
        return (value.astimezone(ZoneInfo(zone)) if value.tzinfo else value).date()
    return date.fromisoformat(value[:10]) if isinstance(value, str) else value


def _moment(rng, kind, day):
    moment = datetime.combine(day, time(rng.choice([0, 0, 5, 23])))
    return {"date": day, "text": str(day), "timestamp": moment}.get(kind, moment.replace(tzinfo=ZoneInfo(SESSION_ZONE)))


def _row(rng, table, day):
    def cell(name, kind):
        if rng.random() < 0.04:
            return None
        if kind == "int":
            return rng.randrange(2 if name == "k" else 9)
        if name == "valid_to":
            return rng.choice([OPEN, day + timedelta(rng.randrange(4))])
        return _moment(rng, kind, rng.choice([day, rng.choice(DAYS)]) if name == "seen" else day)

    return {name: cell(name, kind) for name, kind in TABLES[table].items()}


def some_rows(rng):
    """The last day is yet to arrive."""
    return {table: [_row(rng, table, rng.choice(DAYS[:-1])) for _ in range(9)] for table in TABLES}


def changed(rng, table, rows):
    moments = [name for name, kind in TABLES[table].items() if kind != "int"]
    own = "valid_from" if table == "z" else "dt"
    chosen = rng.choice(rows)
    others = [row for row in rows if row is not chosen]
    match rng.choice(["arrives", "arrives", "late", "corrected", "emptied", "moves", "moves"]):
        case "arrives":
            return rows + [_row(rng, table, DAYS[-1]) for _ in range(2)]
        case "late":
            return [*rows, _row(rng, table, rng.choice(DAYS))]
        case "corrected":
            return [*others, chosen | {"n": rng.randrange(10, 20), "k": rng.randrange(2)}]
        case "emptied":
            return [row for row in rows if day_of(row[own]) != day_of(chosen[own])]
    name = rng.choice(moments)
    return [*others, chosen | {name: _moment(rng, TABLES[table][name], rng.choice(DAYS))}]


def refill(table, rows):
    """SQL that leaves just these rows in the table."""
    cells = (", ".join("null" if value is None else f"'{value}'" for value in row.values()) for row in rows)
    return f"delete from main.{table}" + (f"; insert into main.{table} values ({'), ('.join(cells)})" if rows else "")
