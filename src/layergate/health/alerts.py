"""Alerts wait in the ledger until their service accepts them. Their URLs are secrets, never stored or shown."""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from layergate.health.services import DeliveryFailed, Service
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Alert, now
from layergate.project.config import AlertRoute, Config
from layergate.text import count, some, without_secrets

TIMEOUT_SECONDS = 8
"""How long a service may take to accept its next alert. Apprise leaves up to 5.5 seconds between two of them."""
SENDING_SECONDS = 60
"""No further alert is sent after this time."""
GIVE_UP_AFTER = timedelta(days=1)
"""An alert is dropped at this age if it keeps failing while its service accepts later ones."""
_UNKNOWN = " Apprise does not know its URL; a webhook's starts with json://."
_MENTION = re.compile(r"<(?=[!@#])|@(?=(channel|here|everyone|all)\b)")


@dataclass
class _Attempt:
    alert: Alert
    is_delivered: bool = False
    answer: str = ""


class Outbox:
    def __init__(self, ledger: Ledger, config: Config) -> None:
        self._ledger = ledger
        self._routes = dict(_named(config.alerts))
        self._label = f"[{ledger.target}] " if config.releases.target not in (None, ledger.target) else ""

    def post(
        self,
        title: str,
        body: str,
        levels: Sequence[str],
        owners: Sequence[str],
        kind: str = "warning",
        incidents: Sequence[str] = (),
    ) -> None:
        """Queues an alert.

        `kind` defaults to a warning, because Opsgenie and Jira open nothing for Apprise's `info`.
        """
        title, body = (_MENTION.sub("\\g<0>\u200b", without_secrets(text)) for text in (self._label + title, body))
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
        """Sends each route's alerts in order, and all routes in parallel.

        Returns notes for the user on the alerts that were not delivered.
        """
        waiting = {name: self._ledger.alerts.where(route=name, sent_at=None, dropped_at=None) for name in self._routes}
        senders = {name: _Sender(self._service(name), _queued(alerts)) for name, alerts in waiting.items() if alerts}
        for sender in senders.values():
            sender.start()
        notes = []
        for name, sender in senders.items():
            attempts, where = sender.finish(), f"entry {list(self._routes).index(name) + 1} of `alerts`"
            dropped = self._record(attempts)
            if dropped:
                titles = some([alert.title for alert in dropped])
                notes.append(f"Gave up on {count(len(dropped), 'alert')} to {where}, which took later ones: {titles}.")
            if left := len(waiting[name]) - len(dropped) - sum(attempt.is_delivered for attempt in attempts):
                answers = [f" The service answered with {attempt.answer}." for attempt in attempts if attempt.answer]
                why = "".join(answers[-1:]) if sender.service.is_known else _UNKNOWN
                notes.append(
                    f"Could not deliver {count(left, 'alert')} to {where}.{why} The next build or monitor tries again."
                )
        return notes

    def _service(self, route: str) -> Service:
        return Service(self._routes[route].url, self._ledger.target)

    def _record(self, attempts: Sequence[_Attempt]) -> list[Alert]:
        """Records each attempt, and returns the alerts that are dropped.

        An alert is dropped once its recovery is delivered, because nothing would close it if it were sent later.
        """
        dropped = []
        for position, attempt in enumerate(attempts):
            alert, delivered_after = attempt.alert, [one.alert for one in attempts[position + 1 :] if one.is_delivered]
            is_outdated = any(set(alert.incidents) & set(later.incidents) for later in delivered_after)
            is_expired = delivered_after and alert.failed_at and now() - alert.created_at > GIVE_UP_AFTER
            if attempt.is_delivered:
                self._ledger.alerts.change(alert, sent_at=now())
            elif is_outdated or is_expired:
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


class _Sender(threading.Thread):
    """Sends one route's alerts.

    It is a daemon thread, so that a server that never answers cannot keep the process alive.
    """

    def __init__(self, service: Service, alerts: Sequence[Alert]) -> None:
        super().__init__(daemon=True)
        self.service, self._alerts, self._is_stopped = service, alerts, False
        self._attempts: list[_Attempt] = []
        self._started_at = self._accepted_at = time.monotonic()

    def run(self) -> None:
        for alert in self._alerts:
            if self._is_stopped or time.monotonic() > self._started_at + SENDING_SECONDS:
                return
            self._attempts.append(attempt := _Attempt(alert))
            try:
                self.service.send(alert)
                attempt.is_delivered, self._accepted_at = True, time.monotonic()
            except DeliveryFailed as failure:
                attempt.answer = str(failure)

    def finish(self) -> list[_Attempt]:
        """Waits while the service accepts alerts, and returns the attempts. One still under way counts as failed."""
        while self.is_alive() and (left := self._accepted_at + TIMEOUT_SECONDS - time.monotonic()) > 0:
            self.join(left)
        self._is_stopped = True
        return [replace(attempt) for attempt in self._attempts]


def _named(routes: Sequence[AlertRoute]) -> Iterator[tuple[str, AlertRoute]]:
    """Gives each route a name that stays the same when its URL is corrected or the entries are reordered."""
    seen: Counter[str] = Counter()
    for route in routes:
        name = f"{','.join(route.levels)};{','.join(route.owners)}"
        seen[name] += 1
        yield f"{name};{seen[name]}", route
