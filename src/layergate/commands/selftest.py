"""`layergate selftest`: tries the gate on the user's own warehouse, with plain dbt as the oracle."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from layergate.dbt.trial import Rows, Trial
from layergate.errors import UserError
from layergate.project.place import Place
from layergate.scaffold.selftest import KINDS, SPOILED_BY, WINDOW, write_project, write_rows

_GOOD = [(1, 10), (2, 20), (3, 30), (4, 40)]


@dataclass(frozen=True)
class Step:
    name: str
    rows: Sequence[tuple[int, float]]
    spoils: str | None = None
    flags: tuple[str, ...] = ()


STEPS = [
    Step("a first build of a bad row", [(1, 10), (2, -1)], "value"),
    Step("a first build", _GOOD[:2]),
    Step("a later build", _GOOD[:3]),
    Step("a later bad row", [*_GOOD[:3], (4, -1)], "value"),
    Step("a value that an older row has", [*_GOOD[:3], (4, 10)], "value"),
    Step("a value that is bad once it is stored", [*_GOOD[:3], (4, 0.004)], "rounding"),
    Step("a full refresh with a bad row", [*_GOOD[:3], (4, -1)], "value", ("--full-refresh",)),
    Step("a repair", _GOOD),
    Step("a full refresh", _GOOD[1:], flags=("--full-refresh",)),
]


@dataclass(frozen=True)
class Finding:
    kind: str
    failure: str = ""
    lacking: str = ""
    """What plain dbt said, if it cannot build this kind here either."""


def selftest(place: Place, progress: Callable[[str], None]) -> list[Finding]:
    schema = f"layergate_selftest_{uuid4().hex[:8]}"
    with TemporaryDirectory(prefix="layergate-") as folder:
        write_project(root := Path(folder), place.profile_name(), schema)
        trial = Trial(Place(root, place.profiles.resolve(), place.target_name()), schema)
        progress(f"Building in the schema {schema}, which is dropped afterwards.")
        try:
            found = {finding.kind: finding for finding in _play(root, trial, progress)}
            wrong = trial.unproven()
        finally:
            with suppress(UserError):  # as when the warehouse cannot be reached
                trial.drop_schema()
    blocks = f"It answers wrongly about {', '.join(wrong or ())}. A rule that needs one of those blocks."
    probe = [] if wrong is None else [Finding("the SQL of rules", blocks if wrong else "")]
    return [*(found.get(kind, Finding(kind)) for kind in KINDS), *probe]


def _play(root: Path, trial: Trial, progress: Callable[[str], None]) -> Iterator[Finding]:
    """A kind drops out at its first finding."""
    published: Mapping[str, Rows] = dict.fromkeys(KINDS)
    for step in STEPS:
        kinds = [kind for kind in published if not step.spoils or kind in SPOILED_BY[step.spoils]]
        plain = [] if step.spoils else [f"plain_{kind}" for kind in kinds]
        progress(f"Trying {step.name}.")
        write_rows(root, step.rows)
        errors = trial.build(["input", *kinds, *plain], [*WINDOW, *step.flags])
        if "input" in errors:
            raise UserError(f"dbt cannot build a table of two rows here. {errors['input']}")
        rows, ended = trial.read([*kinds, *plain]), set()
        for kind in kinds:
            said, expected = errors.get(kind, ""), published[kind] if step.spoils else rows[f"plain_{kind}"]
            if lacking := errors.get(f"plain_{kind}"):
                yield Finding(kind, lacking=lacking)
            elif expected and len(set(expected)) < len(expected):
                yield Finding(kind, lacking="Plain dbt repeats its rows.")
            elif rows[kind] != expected:
                yield Finding(kind, f"After {step.name}, it has {rows[kind]}, and should have {expected}. {said}")
            elif not said if step.spoils else said:
                yield Finding(kind, f"With {step.name}: {said or 'the build passed'}")
            elif step.spoils and published[kind] and "BLOCKED" not in said:
                yield Finding(kind, f"With {step.name}, it failed before its tests: {said}")
            else:
                continue
            ended.add(kind)
        published = {kind: rows.get(kind, held) for kind, held in published.items() if kind not in ended}
