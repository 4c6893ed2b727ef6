"""A value from a rule, as SQL that compares it with a column in the way that GX does."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from zoneinfo import ZoneInfo

from layergate.errors import UserError
from layergate.rules.metrics.domain import Unsupported, Value
from layergate.warehouse.columns import MOMENTS, NUMBERS, Kind
from layergate.warehouse.sql import among, literal


def moment(value: Any, kind: Kind, timezone: str) -> Any:
    """An ISO date or time, as the type that a column of this kind holds. Times without a zone are in `timezone`."""
    if value is None or kind not in {*MOMENTS, Kind.TIME}:
        return value
    try:
        if kind is Kind.TIME:
            return time.fromisoformat(re.sub(r"^(\d):", r"0\1:", str(value)))
        parsed = datetime.fromisoformat(str(value))
    except ValueError:
        example = "09:30" if kind is Kind.TIME else "2024-06-01 or 2024-06-01T09:30"
        raise UserError(f"The column holds dates or times, so write each value in the rule as {example}.") from None
    zone = ZoneInfo(timezone)
    if kind is Kind.ZONED:
        return parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)
    local = parsed.astimezone(zone).replace(tzinfo=None) if parsed.tzinfo else parsed
    return local.date() if kind is Kind.DATE and local.time() == time() else local


def operand(given: Any, value: Value) -> str:
    """`given` as a literal to compare `value` with. Where SQL would cast and pandas would not, it is unsupported."""
    if value.kind in NUMBERS and isinstance(given, Real | Decimal) and not math.isnan(given):
        number = int(given) if isinstance(given, Integral) else float(given)
        if math.isinf(number) or abs(number) > 1e36 or value.kind is Kind.DOUBLE:
            return literal(float(number))
        if value.kind is Kind.FLOAT:
            return f"'{number!r}'::float"
        return literal(int(number) if number == int(number) else Decimal(repr(number)))
    if value.kind is Kind.BOOLEAN and isinstance(given, Real) and given in (0, 1):
        return literal(bool(given))
    holds = {Kind.TEXT: str, Kind.TIME: time, Kind.DATE: date, Kind.TIMESTAMP: datetime, Kind.ZONED: datetime}
    if isinstance(given, holds.get(value.kind, ())):
        return literal(given)
    raise Unsupported


def member_of(value: Value, members: Iterable[Any]) -> str:
    """As in GX, a member of another type matches nothing: 1 is not "1"."""
    if value.kind is Kind.OTHER:
        raise Unsupported
    literals = []
    for member in members:
        try:
            literals.append(operand(member, value))
        except Unsupported:
            continue
    return among(value.sql, literals)
