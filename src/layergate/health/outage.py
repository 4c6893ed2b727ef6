"""Alerts for when the ledger cannot be reached, as when it is in a warehouse that is down."""

from collections.abc import Iterator
from contextlib import contextmanager

from layergate.health.incidents import Incidents
from layergate.health.problems import audience, problem
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Incident
from layergate.project.config import STATE_DIR
from layergate.project.graph import Project


@contextmanager
def stand_in(project: Project, target: str) -> Iterator[Ledger]:
    """A ledger in this folder, which remembers what was sent for as long as the folder lasts."""
    config = project.config.model_copy(update={"ledger": f"sqlite:///{STATE_DIR}/outage.db"})
    with Ledger(project.root, config, target) as ledger:
        yield ledger


def report_outage(project: Project, target: str, cause: str) -> tuple[Incident, list[str]]:
    """Also returns a note for each alert that is not delivered."""
    who = audience(project, list(project.nodes.values()), project.products)
    outage = problem("outage:", "error", project.name, f"NO LEDGER of {project.name}", [cause], who)
    with stand_in(project, target) as ledger, ledger.locks.incidents():
        incidents = Incidents(ledger, project.config)
        incidents.reconcile([outage], lambda _: False)
        return outage, incidents.outbox.deliver()


def end_outage(project: Project, target: str) -> list[str]:
    with stand_in(project, target) as ledger:
        if ledger.database.is_absent():
            return []
        with ledger.locks.incidents():
            incidents = Incidents(ledger, project.config)
            incidents.reconcile([], lambda _: True)
            return incidents.outbox.deliver()
