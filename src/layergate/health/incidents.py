"""A problem opens an incident and sends one alert. Recovery closes it, and sends another."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from layergate.health.alerts import Outbox
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Incident, now
from layergate.project.config import Config
from layergate.project.durations import in_words
from layergate.text import some

FAULT_LEVELS = ("A1", "A2")
WARNING_KINDS = ("warning", "at risk")


class Incidents:
    def __init__(self, ledger: Ledger, config: Config) -> None:
        self._incidents, self._config = ledger.incidents, config
        self.outbox = Outbox(ledger, config)

    def reconcile(self, problems: Iterable[Incident], is_settled: Callable[[Incident], bool]) -> None:
        """Opens or updates an incident for each problem, and closes each other one for which `is_settled` is true."""
        self.mark_faults()
        open_ = {incident.key: incident for incident in self._incidents.where(recovered_at=None)}
        for problem in _first_of_each_key(problems):
            known = open_.pop(problem.key, None)
            if known is None:
                self._alert(problem)  # first, so that a kill between the two repeats an alert and loses none
                self._incidents.add(problem)
            elif not set(problem.rules) <= set(known.rules) or problem.kind != known.kind:
                self._alert(problem)
                rules = sorted({*known.rules, *problem.rules})
                if known.kind in WARNING_KINDS and problem.kind not in WARNING_KINDS:
                    self._incidents.change(known, escalated_at=now())
                self._incidents.change(known, kind=problem.kind, rules=rules, title=problem.title, body=problem.body)
        settled = list(filter(is_settled, open_.values()))
        for incident in {one.subject: one for one in settled}.values():  # a warning and the miss after it end together
            body = f"After {in_words(now() - incident.opened_at)}, this is over: {incident.title}"
            body += f"\nThe rows of {some(incident.days, 3)} are still as they were." if incident.days else ""
            alike = [one for one in settled if one.subject == incident.subject]
            levels, owners = (
                [level for one in alike for level in one.levels],
                [name for one in alike for name in one.owners],
            )
            self.outbox.post(f"RECOVERED {incident.subject}", body, levels, owners, "success", list(map(_name, alike)))
        for incident in settled:
            self._incidents.change(incident, recovered_at=now())
        self.mark_faults()

    def report_once(self, problem: Incident) -> None:
        """Records and announces a problem that was already over when it was noticed, unless it is on record."""
        if not self._incidents.where(key=problem.key):
            self._alert(problem)
            self._incidents.add(problem)

    def mark_faults(self) -> None:
        open_, settings = self._incidents.where(recovered_at=None), self._config.incidents
        late = [incident for incident in open_ if incident.kind == "miss" and incident.is_fault]
        for incident in open_:
            is_warning = incident.kind in WARNING_KINDS
            is_old = now() - incident.opened_at > (settings.warning_fault_after if is_warning else settings.fault_after)
            is_important = incident.products and min(incident.levels) in FAULT_LEVELS
            made_late = any(miss.subject in incident.products and incident.opened_at <= miss.opened_at for miss in late)
            if not incident.is_fault and ((is_important and is_old) or (not is_warning and made_late)):
                self._incidents.change(incident, is_fault=True)

    def _alert(self, problem: Incident) -> None:
        kind = "warning" if problem.kind in WARNING_KINDS else "failure"
        self.outbox.post(problem.title, problem.body, problem.levels, problem.owners, kind, [_name(problem)])


def _first_of_each_key(problems: Iterable[Incident]) -> Iterable[Incident]:
    first: dict[str, Incident] = {}
    for problem in problems:
        first.setdefault(problem.key, problem)
    return first.values()


def _name(incident: Incident) -> str:
    """The name that ties a recovery to its alert.

    The key alone is not enough: that of a missing build is the same in every project.
    """
    return f"{incident.subject} {incident.key}"


@dataclass(frozen=True)
class Summary:
    total: int
    open: int
    """Those that are not closed."""
    states: Mapping[str, int]
    faults: int
    time_to_repair: timedelta | None
    """The median time from an incident's opening to its repair. One that only ended does not count."""
    noisiest: Sequence[tuple[str, int]]

    @property
    def by_state(self) -> str:
        return ", ".join(f"{number:,} {state}" for state, number in self.states.items())


def summary(incidents: Sequence[Incident]) -> Summary:
    repaired = (one for one in incidents if one.ending == "repaired")
    repairs = [(one.recovered_at - one.opened_at).total_seconds() for one in repaired if one.recovered_at]
    states = Counter(incident.state for incident in incidents)
    rules = Counter(f"{incident.subject} {rule}" for incident in incidents for rule in incident.rules)
    return Summary(
        len(incidents),
        sum(incident.state != "closed" for incident in incidents),
        {state: states[state] for state in ("open", "acknowledged", "to review", "closed") if states[state]},
        sum(incident.is_fault for incident in incidents),
        timedelta(seconds=median(repairs)) if repairs else None,
        rules.most_common(5),
    )
