"""Brings rows from any engine to this machine."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from layergate.warehouse.base import ForRules
from layergate.warehouse.duck import embedded_beside

if TYPE_CHECKING:
    import pandas as pd


def frame_of(warehouse: ForRules, sql: str) -> pd.DataFrame:
    with embedded_beside(warehouse) as embedded:
        return embedded.frame(f"select * from {warehouse.download(f'({sql})', embedded)}")


def export(warehouse: ForRules, tables: Mapping[str, str], file: Path) -> None:
    """Writes tables, under the given names, to a new DuckDB file."""
    with embedded_beside(warehouse) as embedded:
        embedded.export({name: warehouse.download(source, embedded) for name, source in tables.items()}, file)
