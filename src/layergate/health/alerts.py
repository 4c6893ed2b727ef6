"""Alerts wait in the ledger until Apprise has delivered them. Their URLs are secrets, and are never stored or shown."""

import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Alert, now
from layergate.project.config import AlertRoute, Config
from layergate.text import count, without_secrets

PATIENCE_SECONDS = 8
_UNKNOWN = " Apprise does not know its URL; a webhook's starts with json://."
_MENTION = re.compile(r"<(?=[!@#])|@(?=(channel|here|everyone|all)\b)")


class Outbox:
    def __init__(self, ledger: Ledger, config: Config) -> None:
        self._ledger = ledger
        self._routes = dict(_named(config.alerts))

    def post(self, title: str, body: str, levels: Sequence[str], owners: Sequence[str]) -> None:
        title, body = (_MENTION.sub("\\g<0>\u200b", without_secrets(text)) for text in (title, body))
        urls = set()
        for name, route in self._routes.items():
            if route.takes(levels, owners) and route.url not in urls:
                urls.add(route.url)
                self._ledger.alerts.add(Alert(name, title, body))

    def mistakes(self) -> list[str]:
        known = [_Courier(route.url, []).is_known for route in self._routes.values()]
        return [
            f"Entry {position} of `alerts` can get none.{_UNKNOWN}" for position, ok in enumerate(known, 1) if not ok
        ]

    def deliver(self) -> list[str]:
        """Each route's alerts in order, all routes at once. Returns what to tell the user of those that wait."""
        waiting = {name: self._ledger.alerts.where(route=name, sent_at=None) for name in self._routes}
        if not any(waiting.values()):
            return []
        couriers = {name: _Courier(self._routes[name].url, alerts) for name, alerts in waiting.items() if alerts}
        for courier in couriers.values():
            courier.start()
        until, notes = time.monotonic() + PATIENCE_SECONDS, []
        for name, courier in couriers.items():
            courier.join(max(until - time.monotonic(), 0))
            courier.is_recalled = True
            sent = courier.sent
            for alert in waiting[name][:sent]:
                self._ledger.alerts.change(alert, sent_at=now())
            if left := len(waiting[name]) - sent:
                where = f"entry {list(self._routes).index(name) + 1} of `alerts`"
                why = "" if courier.is_known else _UNKNOWN
                notes.append(
                    f"Could not deliver {count(left, 'alert')} to {where}.{why} The next build or monitor tries again."
                )
        return notes


class _Courier(threading.Thread):
    """A daemon, so that a server that never answers cannot keep the process alive."""

    def __init__(self, url: str, alerts: Sequence[Alert]) -> None:
        import apprise

        super().__init__(daemon=True)
        logging.getLogger("apprise").disabled = True  # it quotes URLs
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        self._alerts = alerts
        self.is_known, self.is_recalled, self.sent = self._service.add(url), False, 0

    def run(self) -> None:
        for alert in self._alerts:
            if self.is_recalled or not self._service.notify(alert.body, title=alert.title, body_format="text"):
                return
            self.sent += 1


def _named(routes: Sequence[AlertRoute]) -> Iterator[tuple[str, AlertRoute]]:
    """Names that stay the same when a URL is corrected or the entries are reordered."""
    seen: Counter[str] = Counter()
    for route in routes:
        name = f"{','.join(route.levels)};{','.join(route.owners)}"
        seen[name] += 1
        yield f"{name};{seen[name]}", route
