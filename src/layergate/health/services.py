"""Sends one alert through Apprise, with what its service needs and Apprise does not do by itself."""

import inspect
import json
import logging
import re
import sys
from bisect import bisect_right
from collections.abc import Callable
from functools import partial, update_wrapper
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any
from urllib.parse import quote

from layergate.ledger.records import Alert
from layergate.text import digest

_KEY_SETTINGS = ("dedup", "alias", "external_id", "thirdparty", "entity_id")
"""What Apprise's plugins call the key by which a service finds the alert that a recovery closes."""
_ALERT_APIS = {"opsgenie": "OPSGENIE_API_LOOKUP", "jira": "JIRA_API_LOOKUP"}
"""The plugins that close an alert only if the same process opened it, each with its table of addresses."""


def _as_utf8(text: str) -> int:
    return len(text.encode())


def _as_json(text: str) -> int:
    return _as_utf8(json.dumps(text, ensure_ascii=False))


def _as_ascii_json(text: str) -> int:
    return len(json.dumps(text))


_BYTE_LIMITS: dict[str, tuple[int, Callable[[str], int]]] = {
    "wecombot": (2_000, _as_utf8),
    "wechat": (2_000, _as_utf8),
    "dingtalk": (19_000, _as_ascii_json),
    "feishu": (19_000, _as_json),
    "lark": (19_000, _as_json),
}
"""Apprise counts characters. These services count the bytes of the text, or of the whole request."""


class DeliveryFailed(Exception):
    """The message is the service's status or error code, if any.

    Its error text is left out, as it could quote the URL.
    """


class Service:
    def __init__(self, url: str, target: str) -> None:
        import apprise

        logging.getLogger("apprise").disabled = True  # it quotes URLs
        self._apprise, self._target = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False)), target
        self.is_known = bool(self._apprise.add(url))
        self._plugins = [_Plugin(plugin, url) for plugin in self._apprise]  # one `url` can list several

    def send(self, alert: Alert) -> None:
        """Raises `DeliveryFailed` unless the service accepted the alert."""
        if not self.is_known:
            raise DeliveryFailed
        names = alert.incidents or [f"notice {alert.id} {alert.created_at}"]
        keys = [f"layergate-{digest(self._target, name)}" for name in names]
        failures = []
        for plugin in self._plugins:
            try:
                plugin.send(alert, keys)
            except DeliveryFailed as failure:
                failures.append(failure)
        if failures:
            raise failures[0]


class _Plugin:
    def __init__(self, plugin: Any, url: str) -> None:
        import apprise

        self._plugin, self._name = plugin, type(plugin).__module__.rpartition(".")[2]
        self._apprise = apprise.Apprise(plugin, asset=plugin.asset)
        self._answers: list[Any] = []
        _keep_answers(plugin, self._answers)
        if "map" in plugin.template_args.get("action", {}).get("values", ()) and not re.search("[?&]action=", url):
            plugin.action = "map"  # PagerDuty's default is to open an incident even for a success
        self._follows_kind = getattr(plugin, "action", None) == "map"
        self._key_setting = next(filter(self._is_unset, _KEY_SETTINGS), None) if self._follows_kind else None
        if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
            plugin.overflow_mode = apprise.OverflowMode.TRUNCATE

    def _is_unset(self, setting: str) -> bool:
        splunks_default = f"{self._plugin.app_id}/{getattr(self._plugin, 'routing_key', '')}"
        return hasattr(self._plugin, setting) and getattr(self._plugin, setting) in (None, "", splunks_default)

    def send(self, alert: Alert, keys: list[str]) -> None:
        """A recovery can end several incidents.

        A chat service gets one message, and a pager gets one for each incident.
        """
        for key in keys if self._key_setting else keys[:1]:
            if self._key_setting:
                setattr(self._plugin, self._key_setting, key)
            self._answers.clear()
            is_sent = self._close(alert) if self._closes_by_alias(alert) else self._notify(alert)
            answers = self._answers[-1:]
            if answers and answers[0].ok and (refusal := _refusal(answers[0])):
                raise DeliveryFailed(refusal)
            if not is_sent:
                raise DeliveryFailed(f"HTTP status {answers[0].status_code}" if answers and not answers[0].ok else "")

    def _notify(self, alert: Alert) -> bool:
        body = alert.body or alert.title  # Apprise sends nothing without a body
        if self._name in _BYTE_LIMITS:
            limit, size = _BYTE_LIMITS[self._name]
            body = _shortened(body, limit - size(alert.title), size)
        return bool(self._apprise.notify(body, title=alert.title, notify_type=alert.kind, body_format="text"))

    def _closes_by_alias(self, alert: Alert) -> bool:
        return self._name in _ALERT_APIS and self._follows_kind and self._plugin.mapping[alert.kind] == "close"

    def _close(self, alert: Alert) -> bool:
        plugin = self._plugin
        api = getattr(sys.modules[type(plugin).__module__], _ALERT_APIS[self._name])[plugin.region_name]
        url, note = f"{api}/{quote(plugin.alias, safe='')}/close", {"source": plugin.app_desc, "note": alert.body}
        return plugin._fetch(plugin.requests.post, url, note, {"identifierType": "alias"})[0]


def _shortened(text: str, limit: int, size: Callable[[str], int]) -> str:
    if size(text) <= limit:
        return text
    return text[: bisect_right(range(1, len(text)), limit, key=lambda length: size(text[:length] + "…"))] + "…"


def _refusal(answer: Any) -> str:
    """DingTalk, WeCom and others answer 200 and put the error in the body, where Apprise does not look."""
    try:
        said = answer.json()
    except ValueError:
        return ""
    if not isinstance(said, dict):
        return ""
    code = str(said.get("errcode") or 0)
    if code != "0":
        return f"error code {code}" if code.lstrip("-").isdecimal() else "an error code"
    is_refused = said.get("success") is False or said.get("ok") is False or (said.get("code") and said.get("error"))
    return "an error" if is_refused else ""


def _keep_answers(plugin: Any, answers: list[Any]) -> None:
    """Apprise does not hand back what a service answered, so this one plugin gets a `requests` that keeps it."""
    import requests

    hooks = {"response": lambda answer, **_: answers.append(answer)}
    verbs = (requests.request, requests.get, requests.post, requests.put, requests.patch, requests.delete)
    keeping = {verb.__name__: update_wrapper(partial(verb, hooks=hooks), verb) for verb in verbs}
    plugin.requests = SimpleNamespace(**vars(requests) | keeping)
    for name, method in inspect.getmembers_static(type(plugin), inspect.isfunction):
        if method.__globals__.get("requests") is requests:
            names = method.__globals__ | {"requests": plugin.requests}
            own = FunctionType(method.__code__, names, name, method.__defaults__, method.__closure__)
            own.__kwdefaults__ = method.__kwdefaults__
            setattr(plugin, name, MethodType(own, plugin))
