"""`layergate build`: `dbt build` for chosen business days, and what it would do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from layergate.dbt import invoke
from layergate.dbt.connection import opened_warehouse
from layergate.errors import UserError
from layergate.gate.journal import waivers_by_node
from layergate.ledger.ledger import Ledger
from layergate.partitions.forecast import forecast
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Request
from layergate.partitions.window import Window
from layergate.project.config import load_config
from layergate.project.nodes import Node, Product, by_level
from layergate.project.place import Place

SELECTING = ("-s", "--select", "-m", "--models", "--model", "--exclude", "--selector", "--state", "--vars")


@dataclass(frozen=True)
class Forecast:
    outlooks: Sequence[tuple[Node, Outlook | UserError]]
    products: Sequence[Product]


def run_build(place: Place, window: Window | None, flags: Sequence[str], *, accept_loss: bool) -> int:
    config = load_config(place.root)
    if window and not only(flags, "--event-time-start", "--event-time-end", "--sample"):  # for microbatch models
        end = max(window.last or config.yesterday(), window.first) + timedelta(1)
        flags = [*flags, "--event-time-start", str(window.first), "--event-time-end", str(end)]
    return invoke.build(place, flags, window, accept_loss=accept_loss)


def forecast_build(place: Place, window: Window | None, flags: Sequence[str], *, accept_loss: bool) -> Forecast:
    config = load_config(place.root)
    parsed = invoke.parse_project(place, config, only(flags, "--vars"))
    project, selected = parsed.project, invoke.selected_ids(place, only(flags, *SELECTING), parsed)
    full_refresh = bool(only(flags, "--full-refresh", "-f"))
    request = Request((window and window.last) or config.yesterday(), window, full_refresh, accepts_loss=accept_loss)
    with Ledger.of(place, config) as ledger, opened_warehouse() as warehouse:
        found = forecast(parsed.planner(warehouse, waivers_by_node(ledger)), parsed.template, selected, request)
    outlooks = [(project.nodes[node_id], outlook) for node_id, outlook in found.items()]
    changing = [node for node, outlook in outlooks if isinstance(outlook, Outlook) and outlook.plan.writes]
    return Forecast(outlooks, by_level(product for node in changing for product in project.products_of(node)))


def only(flags: Sequence[str], *wanted: str) -> list[str]:
    """The wanted options, each with its values."""
    kept, keeping = [], False
    for flag in flags:
        keeping = flag.partition("=")[0] in wanted if flag.startswith("-") else keeping
        kept += [flag] if keeping else []
    return kept
