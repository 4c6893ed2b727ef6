"""Rules on each row's own values."""

from collections.abc import Mapping

from great_expectations.compatibility import pydantic

from layergate.errors import UserError
from layergate.rules.metrics.domain import Domain, Value
from layergate.rules.metrics.quantiles import fences
from layergate.rules.metrics.row_tests import RowTest, fails, outside
from layergate.rules.ours.base import RowRule, Share
from layergate.rules.queries import filled
from layergate.warehouse.columns import NUMBERS, Kind
from layergate.warehouse.sql import all_of, literal

# How UTF-8's continuation bytes look when they are read as Latin-1 or Windows-1252.
_TAIL = r"[\x{80}-\x{bf}€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_GARBLED = "|".join(
    [
        r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}\x{feff}\x{fffd}]",
        rf"[ÂÃ]{_TAIL}",  # Western letters. Other leads also occur in honest text, so they need more evidence.
        rf"[a-z][ÄÅ]{_TAIL}|[ÄÅ]{_TAIL}[a-z]",
        rf"(?:[Î-Û]{_TAIL}){{2}}",
        rf"â[€‚„]{_TAIL}|(?:[à-í]{_TAIL}{{2}}){{2}}|ðŸ|ï»¿|ï¿½",
        "锟斤拷",  # replacement characters read as GBK
    ]
)


class ColumnRule(RowRule):
    column: str

    def on_values(self, domain: Domain, value: Value, unexpected: str, *, window: bool = False) -> RowTest:
        return RowTest(domain, [value], all_of(domain.within, f"{value} is not null"), unexpected, window)

    def value_of(self, domain: Domain, kinds: frozenset[Kind], what: str) -> Value:
        value = domain.value(self.column)
        if value.kind not in kinds:
            raise UserError(f"It needs {what}, and `{self.column}` is {domain.rows.columns[self.column].type}.")
        return value


class ExpectColumnValuesToBeWithinFences(ColumnRule):
    """Box-plot outliers: values more than `multiplier` interquartile ranges beyond the quartiles."""

    multiplier: float = pydantic.Field(1.5, ge=0)

    def test(self, domain: Domain) -> RowTest:
        value = self.value_of(domain, NUMBERS, "numbers")
        number = f"{value}::double"
        beyond = outside(number, *fences(domain, number, self.multiplier), strict_min=False, strict_max=False)
        return self.on_values(domain, value, f"isinf({number}) or {beyond}")

    def says(self, words: Mapping[str, str]) -> str:
        return f"{self.column} must be within {words['multiplier']} interquartile ranges of its quartiles"


class ExpectColumnValuesToNotBeRare(ColumnRule):
    """Stray and truncated categories: values that few rows have."""

    min_share: Share | None = None
    min_count: pydantic.PositiveInt | None = None

    @property
    def _share(self) -> float:
        return self.min_share if self.min_share is not None else 0 if self.min_count else 0.01

    def test(self, domain: Domain) -> RowTest:
        value, day = domain.value(self.column), domain.rows.day
        alike = f"count(*) over (partition by {f'{day}, ' if day else ''}{value})"
        rare = f"{alike} < {self.min_count or 1} or {alike} / count(*) {domain.over()} < {literal(float(self._share))}"
        return self.on_values(domain, value, rare, window=True)

    def says(self, words: Mapping[str, str]) -> str:
        least = [f"{self.min_count:,} rows"] if self.min_count else []
        least += [f"{self._share * 100:.10g}% of the rows"] if self._share or not least else []
        return f"each value of {self.column} must be in at least {' and '.join(least)}"


class ExpectColumnValuesToBeCleanText(ColumnRule):
    """Garbled encodings, replacement characters, and control characters other than tab and line breaks."""

    def test(self, domain: Domain) -> RowTest:
        value = self.value_of(domain, frozenset({Kind.TEXT}), "text")
        return self.on_values(domain, value, f"regexp_matches({value}, {literal(_GARBLED)})")

    def says(self, words: Mapping[str, str]) -> str:
        return f"{self.column} must be clean text"


class ExpectRowsToSatisfy(RowRule):
    """Any SQL condition on a row. A row for which it is NULL fails."""

    condition: str

    def test(self, domain: Domain) -> RowTest:
        condition = filled(self.condition, domain.rows, domain.warehouse)
        probe = f"(select {condition} as holds from {domain.rows.source})"
        if domain.warehouse.columns(probe)["holds"].type not in ("BOOLEAN", "UTINYINT"):  # ClickHouse's comparisons
            raise UserError("Its condition must be true or false, such as `pv >= uv`.")
        # As a window it gets a query of its own, so an error in it is put down to this rule.
        return RowTest(domain, [], domain.within, fails(condition), window=True)

    def says(self, words: Mapping[str, str]) -> str:
        return f"each row must satisfy {words['condition']}"
