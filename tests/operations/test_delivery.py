"""What each service is sent, and what counts as delivered. The HTTP transport is replaced, so nothing leaves the process."""

import json
import threading
import time
from dataclasses import replace
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
import requests
import sqlalchemy as sa
import time_machine
from alembic import command, config
from apprise.url import URLBase

from layergate.health import alerts
from layergate.health.incidents import Incidents
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Incident, now
from layergate.project.config import Config

WEBHOOK, PAGERDUTY, DINGTALK = "json://127.0.0.1/hook", "pagerduty://routing@key", "dingtalk://12345678"


class Night:
    """Each `run` is a build of its own: it shares only the ledger with the last."""

    def __init__(self, root):
        self.root, self.url, self.requests = root, WEBHOOK, []
        self.answer = lambda text: (200, {"requestId": "r", "code": 0})

    def send(self, request):
        self.requests.append(request)
        response = requests.Response()
        response.status_code, said = self.answer(self.text(request))
        response.request, response.url, response._content = request, request.url, json.dumps(said).encode()
        return response

    def text(self, request):
        return request.body.decode() if isinstance(request.body, bytes) else request.body

    def run(self, *problems, notice=None, target="dev"):
        self.requests, settings = [], Config(alerts=[{"url": self.url}])
        with Ledger(self.root, settings, target) as ledger:
            incidents = Incidents(ledger, settings)
            incidents.reconcile(problems, lambda incident: True)
            if notice:
                incidents.outbox.post(notice, "added tip", ["A1"], [])
            return "\n".join(incidents.outbox.deliver())

    def sent(self, *keys):
        found = [json.loads(request.body) for request in self.requests]
        return [tuple(one[key] for key in keys) if keys[1:] else one[keys[0]] for one in found] if keys else found


@pytest.fixture
def night(tmp_path, monkeypatch):
    night = Night(tmp_path)
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", lambda adapter, request, **options: night.send(request))
    monkeypatch.setattr(URLBase, "throttle", lambda *arguments, **options: None)
    return night


def problem(subject, kind="block", body="2 of 9 rows"):
    return Incident(f"{kind}:{subject}", kind, subject, f"{kind.upper()} {subject}", body, ["A1"], [], [], [])


def test_an_alert_carries_its_kind(night):
    night.run(problem("a"), problem("b", "warning"), problem("c", "at risk"), problem("c", "miss"), notice="SCHEMA")
    assert night.sent("type") == ["failure", "warning", "warning", "failure", "warning"]
    night.run()
    assert night.sent("title", "type") == [(f"RECOVERED {name}", "success") for name in "abc"]


@pytest.mark.parametrize(
    ("url", "key", "action", "closing"),
    [
        (PAGERDUTY, "dedup_key", "event_action", "resolve"),
        ("splunk://routing@key", "entity_id", "message_type", "RECOVERY"),
        ("pagertree://int_12345678", "id", "event_type", "resolve"),
        ("signl4://secret", "X-S4-ExternalID", "X-S4-Status", "resolved"),
        ("incidentio://source/token", "deduplication_key", "status", "resolved"),
        ("goalert://127.0.0.1/00000000-0000-0000-0000-000000000000", "dedup", "action", "close"),
    ],
)
def test_a_recovery_closes_the_pages_of_its_own_incidents_and_no_other(night, url, key, action, closing):
    night.url, stays = url, problem("orders", "warning")
    night.run(problem("orders"), stays, problem("sales", "at risk"), problem("sales", "miss"), notice="SCHEMA")
    block, _, at_risk, miss, _ = opened = night.sent(key)
    assert len(set(opened)) == 5
    assert night.run(stays) == ""
    assert night.sent(key, action) == [(block, closing), (at_risk, closing), (miss, closing)]
    night.run(problem("orders"), target="prod")
    assert night.sent(key)[0] not in opened


@pytest.mark.parametrize("url", ["opsgenie://key", "jira://key", "opsgenie://key?region=eu"])
def test_opsgenie_and_jira_get_every_alert_and_a_later_build_closes_it(night, url):
    night.url = url
    assert night.run(problem("orders"), notice="SCHEMA") == ""
    assert night.sent("message") == ["BLOCK orders", "SCHEMA"]
    api, alias = night.requests[0].url, night.sent("alias")[0]
    night.answer = lambda text: (503, {})
    assert "HTTP status 503" in night.run()
    night.answer = lambda text: (202, {})
    assert night.run() == ""
    assert [request.url for request in night.requests] == [f"{api}/{alias}/close?identifierType=alias"]


def test_a_key_or_an_action_in_the_url_is_kept(night):
    night.url = f"{PAGERDUTY}?dedup=mine"
    night.run(problem("orders"))
    assert night.sent("dedup_key") == ["mine"]
    night.url = "opsgenie://key?alias=mine"
    night.run()
    assert urlsplit(night.requests[0].url).path == "/v2/alerts/mine/close"
    night.run(problem("orders"))
    night.url = f"{PAGERDUTY}?action=trigger"
    night.run()
    assert night.sent("event_action") == ["trigger"]


@pytest.mark.parametrize("letter", ["x", "订", "_"])
@pytest.mark.parametrize(
    ("url", "size", "limit"),
    [
        pytest.param(f"discord://{'1' * 18}/{'t' * 64}", lambda body: len(json.loads(body)["content"]), 2000, id="discord"),
        pytest.param(PAGERDUTY, lambda body: len(json.loads(body)["payload"]["summary"]), 1024, id="pagerduty"),
        pytest.param("wecombot://key", lambda body: len(json.loads(body)["text"]["content"].encode()), 2048, id="wecom"),
        pytest.param(DINGTALK, len, 20_000, id="dingtalk"),
        pytest.param("feishu://token", len, 20_000, id="feishu"),
    ],
)  # fmt: skip
def test_a_long_alert_is_cut_to_its_services_limit(night, url, size, limit, letter):
    night.url = url
    assert night.run(problem("orders", body=letter * 40_000)) == ""
    [request] = night.requests
    assert limit * 0.9 < size(request.body) <= limit
    assert "BLOCK orders" in night.text(request)


@pytest.mark.parametrize(
    ("url", "said", "shown"),
    [
        (DINGTALK, {"errcode": 310000, "errmsg": "keywords not in content, token 12345678"}, "error code 310000"),
        ("wecombot://key", {"errcode": 93000}, "error code 93000"),
        (WEBHOOK, {"errcode": "12345678x"}, "an error code"),
        (WEBHOOK, {"success": False}, "an error"),
        ("pushdeer://127.0.0.1/key", {"code": 80501, "error": "no such key"}, "an error"),
        ("feishu://token", {"code": 19024}, ""),
        ("lark://token", {"code": 19024}, ""),
    ],
)
def test_an_error_inside_an_answer_of_200_is_not_a_delivery(night, url, said, shown):
    night.url, night.answer = url, lambda text: (200, said)
    note = night.run(problem("orders"))
    assert "Could not deliver 1 alert" in note
    assert shown in note
    assert "12345678" not in note
    night.answer = lambda text: (200, {"errcode": 0, "code": 0})
    assert (night.run(problem("orders")), len(night.requests)) == ("", 1)
    assert (night.run(problem("orders")), len(night.requests)) == ("", 0)


def test_a_refused_alert_holds_up_no_other_and_never_follows_its_recovery(night):
    night.answer = lambda text: (400 if "poison" in text else 200, {})
    assert "Could not deliver 1 alert" in night.run(problem("a", body="poison"), problem("b"))
    assert night.sent("title") == ["BLOCK a", "BLOCK b"]
    assert night.run(problem("b")) == "Gave up on 1 alert to entry 1 of `alerts`, which took later ones: BLOCK a."
    assert night.sent("title") == ["BLOCK a", "RECOVERED a"]
    assert (night.run(problem("b")), night.requests) == ("", [])


def test_an_alert_that_hangs_goes_to_the_back(night, monkeypatch):
    over, problems = threading.Event(), [problem("a", body="poison"), problem("b")]
    night.answer = lambda text: (500 if "poison" in text and over.wait() else 200, {})
    monkeypatch.setattr(alerts, "TIMEOUT_SECONDS", 1)
    try:
        assert "Could not deliver 2 alerts" in night.run(*problems)
        assert "Could not deliver 1 alert" in night.run(*problems)
        assert night.sent("title") == ["BLOCK b", "BLOCK a"]
    finally:
        over.set()


def test_a_slow_service_gets_every_alert_of_a_bad_night_and_none_twice(night, monkeypatch):
    night.answer = lambda text: time.sleep(0.1) or (200, {})
    monkeypatch.setattr(alerts, "TIMEOUT_SECONDS", 1)
    problems = [problem(f"m{number:02}") for number in range(17)]
    titles = [one.title for one in problems]
    with monkeypatch.context() as hurried:
        hurried.setattr(alerts, "SENDING_SECONDS", 0.25)
        assert "Could not deliver" in night.run(*problems)
    first = night.sent("title")
    assert night.run(*problems) == ""
    assert len(first) <= 3
    assert first + night.sent("title") == titles


def test_an_outage_of_any_length_loses_nothing_but_an_alert_that_alone_is_refused_is_given_up(night):
    night.answer = lambda text: (503, {})
    night.run(problem("a"), notice="poison")
    with time_machine.travel(now() + timedelta(30)):
        assert "Could not deliver 4 alerts" in night.run(problem("b"))
        night.answer = lambda text: (400 if "poison" in text else 200, {})
        assert night.run(problem("b")) == "Gave up on 1 alert to entry 1 of `alerts`, which took later ones: poison."
        assert night.sent("title") == ["BLOCK a", "poison", "BLOCK b", "RECOVERED a"]


def test_alerts_that_0_2_0_queued_are_delivered_with_their_kind_and_are_closed(night):
    (night.root / ".layergate").mkdir()
    engine, settings = sa.create_engine(f"sqlite:///{night.root}/.layergate/ledger.db"), config.Config()
    settings.set_main_option("script_location", "layergate.ledger:migrations")
    still_open, over = problem("a"), replace(problem("b", "warning"), recovered_at=now(), id=1)
    queued = [
        ("BLOCK sent", "x", now()),
        ("BLOCK a", "x", None),
        ("WARNING b", "x", None),
        ("RECOVERED b", "After 2h, this is over: WARNING b", None),
        ("BACKFILL rewrote 2024-03-01", "x", None),
    ]
    with engine.begin() as db:
        settings.attributes["connection"] = db
        command.upgrade(settings, "0001")
        own = {"target": "dev", "route": ";;1", "created_at": now()}
        db.execute(
            sa.Table("alerts", sa.MetaData(), autoload_with=db).insert(),
            [own | {"title": title, "body": body, "sent_at": sent_at} for title, body, sent_at in queued],
        )
        db.execute(
            sa.Table("incidents", sa.MetaData(), autoload_with=db).insert(),
            [vars(incident) | {"target": "dev"} for incident in (still_open, over)],
        )
    engine.dispose()

    night.url = PAGERDUTY
    assert night.run(still_open) == ""
    assert [one.get("payload", {}).get("severity") for one in night.sent()] == ["critical", "warning", None, "warning"]
    a, b, closed, _ = night.sent("dedup_key")
    assert closed == b != a
    night.run()
    assert night.sent("dedup_key", "event_action") == [(a, "resolve")]
