"""Alerts wait in the ledger until their service has taken them. Their URLs are secrets, never stored or shown."""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from layergate.health.services import NotTaken, Service
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Alert, now
from layergate.project.config import AlertRoute, Config
from layergate.text import count, some, without_secrets

PATIENCE_SECONDS = 8
GIVE_UP_AFTER = timedelta(days=1)
"""For an alert that fails while its service takes others."""
_UNKNOWN = " Apprise does not know its URL; a webhook's starts with json://."
_MENTION = re.compile(r"<(?=[!@#])|@(?=(channel|here|everyone|all)\b)")


@dataclass
class _Attempt:
    alert: Alert
    is_taken: bool = False
    answer: str = ""


class Outbox:
    def __init__(self, ledger: Ledger, config: Config) -> None:
        self._ledger = ledger
        self._routes = dict(_named(config.alerts))

    def post(
        self,
        title: str,
        body: str,
        levels: Sequence[str],
        owners: Sequence[str],
        kind: str = "warning",
        incidents: Sequence[str] = (),
    ) -> None:
        """A notice is a warning, because Opsgenie and Jira open nothing for Apprise's `info`."""
        title, body = (_MENTION.sub("\\g<0>\u200b", without_secrets(text)) for text in (title, body))
        urls = set()
        for name, route in self._routes.items():
            if route.takes(levels, owners) and route.url not in urls:
                urls.add(route.url)
                self._ledger.alerts.add(Alert(name, title, body, kind, incidents))

    def mistakes(self) -> list[str]:
        known = [self._service(name).is_known for name in self._routes]
        return [
            f"Entry {position} of `alerts` can get none.{_UNKNOWN}" for position, ok in enumerate(known, 1) if not ok
        ]

    def deliver(self) -> list[str]:
        """Each route's alerts in turn, all routes at once. Returns what to tell the user of those not delivered."""
        waiting = {name: self._ledger.alerts.where(route=name, sent_at=None, dropped_at=None) for name in self._routes}
        couriers = {name: _Courier(self._service(name), _queued(alerts)) for name, alerts in waiting.items() if alerts}
        for courier in couriers.values():
            courier.start()
        until, notes = time.monotonic() + PATIENCE_SECONDS, []
        for name, courier in couriers.items():
            attempts, where = courier.recall(until), f"entry {list(self._routes).index(name) + 1} of `alerts`"
            dropped = self._record(attempts)
            if dropped:
                titles = some([alert.title for alert in dropped])
                notes.append(f"Gave up on {count(len(dropped), 'alert')} to {where}, which took later ones: {titles}.")
            if left := len(waiting[name]) - len(dropped) - sum(attempt.is_taken for attempt in attempts):
                answers = [f" The service answered with {attempt.answer}." for attempt in attempts if attempt.answer]
                why = "".join(answers[-1:]) if courier.service.is_known else _UNKNOWN
                notes.append(
                    f"Could not deliver {count(left, 'alert')} to {where}.{why} The next build or monitor tries again."
                )
        return notes

    def _service(self, route: str) -> Service:
        return Service(self._routes[route].url, self._ledger.target)

    def _record(self, attempts: Sequence[_Attempt]) -> list[Alert]:
        """Returns the alerts that are given up. Sent after its own recovery, an alert would never be closed."""
        dropped = []
        for position, attempt in enumerate(attempts):
            alert, taken_after = attempt.alert, [one.alert for one in attempts[position + 1 :] if one.is_taken]
            is_outdated = any(set(alert.incidents) & set(later.incidents) for later in taken_after)
            is_hopeless = taken_after and alert.failed_at and now() - alert.created_at > GIVE_UP_AFTER
            if attempt.is_taken:
                self._ledger.alerts.change(alert, sent_at=now())
            elif is_outdated or is_hopeless:
                dropped.append(self._ledger.alerts.change(alert, dropped_at=now()))
            else:
                self._ledger.alerts.change(alert, failed_at=now())
        return dropped


def _queued(alerts: Sequence[Alert]) -> list[Alert]:
    """An alert that fails goes to the back of the queue, and takes the later alerts of its incident with it."""
    places: dict[int, datetime] = {}
    last: dict[str, datetime] = {}
    for alert in alerts:
        ahead = [last[incident] for incident in alert.incidents if incident in last]
        places[alert.id] = max([alert.failed_at or alert.created_at, *ahead])
        last |= dict.fromkeys(alert.incidents, places[alert.id])
    return sorted(alerts, key=lambda alert: places[alert.id])


class _Courier(threading.Thread):
    """A daemon, so that a server that never answers cannot keep the process alive."""

    def __init__(self, service: Service, alerts: Sequence[Alert]) -> None:
        super().__init__(daemon=True)
        self.service, self._alerts, self._is_recalled = service, alerts, False
        self._attempts: list[_Attempt] = []

    def run(self) -> None:
        for alert in self._alerts:
            if self._is_recalled:
                return
            self._attempts.append(attempt := _Attempt(alert))
            try:
                self.service.send(alert)
                attempt.is_taken = True
            except NotTaken as failure:
                attempt.answer = str(failure)

    def recall(self, deadline: float) -> list[_Attempt]:
        """An attempt that is still under way counts as failed."""
        self.join(max(deadline - time.monotonic(), 0))
        self._is_recalled = True
        return [replace(attempt) for attempt in self._attempts]


def _named(routes: Sequence[AlertRoute]) -> Iterator[tuple[str, AlertRoute]]:
    """Names that stay the same when a URL is corrected or the entries are reordered."""
    seen: Counter[str] = Counter()
    for route in routes:
        name = f"{','.join(route.levels)};{','.join(route.owners)}"
        seen[name] += 1
        yield f"{name};{seen[name]}", route
