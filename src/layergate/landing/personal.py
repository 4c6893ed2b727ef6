"""Recognises the columns whose values alone show that they are personal data."""

import re
from collections.abc import Sequence

_EMAIL = re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)*\.[^\W\d_]{2,}")
_PHONE = re.compile(r"\+[1-9]([ ()-]{0,2}\d){7,14}|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{3}-\d{4}")
_LOCAL_PHONE = re.compile(r"[+(]{0,2}\d([ ()./-]{0,2}\d){5,14}")
_PHONE_NAME = re.compile(
    r"(phone|telefon|电话|手机|(^|[^a-z])(mobile?|msisdn|tel|cell|fax))[ _-]?(number|num|no|nr|号码?|\d)?\.?$", re.I
)
_CARD = re.compile(r"[2-6]([ -]?\d){12,18}")
_CARD_NAME = re.compile(r"card|(^|[^a-z])(pan|cc)([^a-z]|$)|卡号", re.I)


def personal_kind(name: str, values: Sequence[str]) -> str | None:
    """What a sample of a column's values holds, in words. One number in ten passes a card's check by chance."""

    def most(matches: Sequence[object]) -> bool:
        return sum(map(bool, matches)) * 2 >= len(values) > 0

    if most([len(value) < 2000 and "@" in value and _EMAIL.search(value) for value in values]):
        return "e-mail addresses"
    if most([(_LOCAL_PHONE if _PHONE_NAME.search(name) else _PHONE).fullmatch(value) for value in values]):
        return "phone numbers"
    cards = [value for value in values if _CARD.fullmatch(value.strip("'"))]
    is_card = most(cards) if _CARD_NAME.search(name) else sum(map(_passes_luhn, cards)) >= 0.9 * len(values) > 0
    return "card numbers" if is_card else None


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
