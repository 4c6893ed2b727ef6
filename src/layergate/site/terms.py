"""The terms that the pages explain where they use them."""

import re

_LEVEL = "A model takes the highest level of the products that it feeds, and the higher ones are seen to first."
TERMS = {
    "A1": f"The highest of four asset levels: wrong or late data does the gravest harm. {_LEVEL}",
    "A2": f"The second of four asset levels: wrong or late data harms the whole business. {_LEVEL}",
    "A3": f"The third of four asset levels: wrong or late data harms one team or line of business. {_LEVEL}",
    "A4": f"The lowest of four asset levels: wrong or late data does little harm. {_LEVEL}",
    "Ax": "No asset level: it feeds no product that has one. A1 is the highest level, and A4 the lowest.",
    "product": "What people use, such as a dashboard or a report. In dbt it is an exposure.",
    "gate": "Checks a model's new rows before anyone sees them, and publishes them only if the critical rules pass.",
    "rule": "A check on a model's rows. A critical one blocks the model when it fails, and a warning lets it publish.",
    "fault": "An incident that made an A1 or A2 product late, or lasted too long. It stays open until its cause and "
    "its prevention are recorded.",
    "incident": "Opens when a build or the monitor finds a problem, and closes by itself once that is repaired.",
    "quarantine": "A table of the rows that failed a quarantine rule. They are kept out of the model, and the other "
    "rows are published.",
    "waiver": "Someone's permission, on record, for one rule to fail on one day.",
    "release": "Copies all of a product's tables to where its readers are, in one step.",
    "held": "It was rolled back, and no build releases it until someone runs layergate resume.",
    "watermark": "Its feeds have been read to the end of that day. A later day can still get rows.",
    "closed day": "It stays as it was booked. Changes to it wait until someone reopens it.",
    "pii": "Personal data. Its values never appear in messages or on this site.",
    "critical path": "The chain of models that decided how long the run took.",
    "integrity": "Rules that nothing is missing or repeated: rows, keys and values.",
    "accuracy": "Rules that values are plausible: in range, in a set, or of the right form.",
    "consistency": "Rules that columns and tables agree with each other, and keep their shape.",
    "timeliness": "Rules that data is recent, and is built on time.",
    "published": "Its last build passed the gate, and readers see those rows.",
    "blocked": "Its new rows failed a critical rule, so they were not published. Readers see the last good rows.",
    "skipped": "The last run left it out, because something that it reads failed. It keeps its earlier rows.",
    "stale": "It was built, but from an input whose own last build did not publish.",
    "missing days": "Its input has days that it has not loaded.",
    "incomplete": "A model that it reads has not loaded some days of its input.",
    "late feed": "A file that is due, going by the source's usual rhythm, has not come.",
    "loaded": "Its files have passed the checks of the model that loads them.",
    "not loaded": "The model that loads its files has not published all of them.",
    "not built yet": "The night of its next deadline has begun, and no build has made it ready so far.",
    "at risk": "Going by how long its models usually take, it may not be ready by its deadline.",
    "unchecked": "No rule or test looks at it.",
    "not judged": "The rule had no earlier days to compare with, or no rows. It neither passed nor failed.",
    "not run": "The last run did not get to this rule, or only the monitor runs it.",
    "noted": "The rule was not met, but its severity is info, so it raises no alert.",
    "to review": "The fault is repaired, but its cause and its prevention are not both recorded.",
}


class Glossary:
    """Notes which terms a page uses, so that it carries only their explanations."""

    def __init__(self) -> None:
        self._used: dict[str, str] = {}

    def use(self, term: str) -> str | None:
        """The id of its explanation, if it has one."""
        return self._used.setdefault(term, "term-" + re.sub(r"\W", "-", term)) if term in TERMS else None

    def take(self) -> list[tuple[str, str, str]]:
        """The id, term and explanation of each that was used since the last call."""
        used, self._used = self._used, {}
        return [(element, term, TERMS[term]) for term, element in used.items()]
