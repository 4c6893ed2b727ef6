"""The words of a piece of code, for a decision that must hold whatever the code means."""

import re


def words(code: str) -> list[str]:
    """In lower case and in order. Every plain name that the code holds is among them."""
    return re.findall(r"\w+", code.lower())
