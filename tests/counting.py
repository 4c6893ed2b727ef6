"""Imported by a command's process, it appends all that dbt and layergate send to PostgreSQL to the file TEST_SENT.

The ledger has another driver, and so is left out.
"""

import json
import os
from functools import partial
from pathlib import Path

import psycopg2
from psycopg2 import extensions


class Counting(extensions.cursor):
    def execute(self, sql, *more):
        with Path(os.environ["TEST_SENT"]).open("a", encoding="utf-8") as file:
            file.write(json.dumps(sql) + "\n")
        return super().execute(sql, *more)


psycopg2.connect = partial(psycopg2.connect, cursor_factory=Counting)
