"""Small feeds of the first days of March 2024."""

import itertools
import os
import re
import shlex
from datetime import UTC, date, datetime

D1, D2, D3, D4, D5, D6, D7 = (date(2024, 3, day) for day in range(1, 8))
OPEN = date.max
_WRITTEN_AT = itertools.count(int(datetime(2024, 1, 1, tzinfo=UTC).timestamp()))


def days(name, arguments=""):
    return f"{{{{ layergate_days(ref('{name}'){arguments and ', '}{arguments}) }}}}"


def morning_after(day):
    return {"TEST_CLOCK": f"{date.fromordinal(day.toordinal() + 1)}T03:00Z"}


def land(project, table, name, lines):
    """`name` is a day, or the name of an undated file. ` / ` separates the lines."""
    file = project.land(f"{table}/{name}.csv", lines.replace(" / ", "\n") + "\n")
    os.utime(file, (next(_WRITTEN_AT),) * 2)  # the loader waits for a file that is under a second old
    return file


def buffer(project, table, **columns):
    """What `layergate new` writes first, without the wait."""
    listed = [{"name": name, "data_type": kind} for name, kind in columns.items()]
    source = {
        "name": table,
        "config": {"meta": {"files": {"folder": f"landing/{table}", "format": "csv"}}},
        "columns": listed,
    }
    project.write(f"models/buffer/source_{table}.yml", {"sources": [{"name": "shop", "tables": [source]}]})
    project.model(f"buffer_{table}", f"select * from {{{{ layergate_files(source('shop', '{table}')) }}}}")


def ods(project, table, *rules, after=""):
    """Files of `id,n`, and an ODS model that is loaded by day."""
    buffer(project, table, id="bigint", n="bigint")
    depends_on = after and f"-- depends_on: {{{{ ref('{after}') }}}}\n"
    project.model(f"ods_{table}", f"{depends_on}select id, n, dt from {days(f'buffer_{table}')}", *rules)


def printed_builds(output):
    """Each `layergate build` that a message tells the user to run, without the program's name."""
    commands = dict.fromkeys(re.findall(r"layergate (build --[^`\n]+)", output))
    return [shlex.split(command) for command in commands]
