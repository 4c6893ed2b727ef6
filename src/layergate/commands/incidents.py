"""`layergate incidents`. It needs only the ledger."""

from typing import Any

from layergate.errors import UserError
from layergate.health.incidents import Incidents
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Incident, now
from layergate.project.config import Config, load_config
from layergate.project.place import Place
from layergate.text import user_name, without_secrets


def list_incidents(place: Place) -> tuple[Config, list[Incident]]:
    config = load_config(place.root)
    with Ledger.of(place, config) as ledger:
        Incidents(ledger, config).mark_faults()
        return config, ledger.incidents.where()


def annotate(place: Place, number: int, *, acknowledge: bool, cause: str | None, prevention: str | None) -> None:
    notes = {"cause": cause, "prevention": prevention}
    if cause == "WHY" or prevention == "HOW":  # as the site writes the command
        raise UserError("Put the incident's cause in place of WHY, and how it will be prevented in place of HOW.")
    values: dict[str, Any] = {name: without_secrets(text.strip()) for name, text in notes.items() if text is not None}
    values |= {"acknowledged_by": user_name(), "acknowledged_at": now()} if acknowledge else {}
    with Ledger.of(place, load_config(place.root)) as ledger:
        found = ledger.incidents.where(id=number) if 0 < number < 2**31 else []
        if not found:
            raise UserError(f"There is no incident {number}. `layergate incidents --all` lists them.")
        if values:
            ledger.incidents.change(found[0], **values)
