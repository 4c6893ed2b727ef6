"""Recognises the columns whose values, or else whose names, show that they are personal data."""

import re
from collections.abc import Sequence

_EMAIL = re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)*\.[^\W\d_]{2,}")
_EMAIL_NAME = re.compile(r"(e-?mail|邮箱)([ _-]?address)?$", re.I)
_PHONE = re.compile(r"\+[1-9]([ ()-]{0,2}\d){7,14}|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{3}-\d{4}")
_LOCAL_PHONE = re.compile(r"[+(]{0,2}\d([ ()./-]{0,2}\d){5,14}")
_PHONE_NAME = re.compile(
    r"(phones?|telefon|电话|手机|(^|[^a-z])(mobile?|msisdn|tel|cell|fax))[ _-]?(number|num|no|nr|号码?|\d)?\.?$", re.I
)
_CARD = re.compile(r"[2-6]([ -]?\d){12,18}")
_CARD_NAME = re.compile(r"card|(^|[^a-z])(pan|cc)([^a-z]|$)|卡号", re.I)
_PHONE_IN_TEXT = re.compile(rf"(?<![\w-])({_PHONE.pattern})(?![\w-])")
_CARD_IN_TEXT = re.compile(rf"(?<![\w.-])(?!2[01]){_CARD.pattern}(?![\w-]|[.:]\d)")
_JSON_STRING = re.compile(r'(?:"([^"]*)": ?|[\[,] ?)"([^"]*)"(?!:)')


def personal_kind(name: str, values: Sequence[str]) -> str | None:
    """What a sample of a column's values holds, in words. One number in ten passes a card's check by chance."""

    def most(matches: Sequence[object]) -> bool:
        return sum(map(bool, matches)) * 2 >= len(values) > 0

    emails = [len(value) < 2000 and "@" in value and _EMAIL.search(value) for value in values]
    phones = [any(_is_phone(*member) for member in _members(name, value)) for value in values]
    if most(emails) or (_EMAIL_NAME.search(name) and (any(emails) or not values)):
        return "e-mail addresses"
    if most(phones) or (_PHONE_NAME.search(name) and not values):
        return "phone numbers"
    if most([email or phone for email, phone in zip(emails, phones, strict=True)]):
        return "e-mail addresses and phone numbers"
    cards = [value for value in values if _CARD.fullmatch(value.strip("'"))]
    is_card = most(cards) if _CARD_NAME.search(name) else sum(map(_passes_luhn, cards)) >= 0.9 * len(values) > 0
    return "card numbers" if is_card else None


def looks_personal(name: str, value: str) -> bool:
    """Whether one value of a column may be, or hold, an e-mail address, a phone number or a card number.

    A value that fails a check is often malformed, so the column's name is enough.
    """
    text = value[:2000]
    if ("@" in text and _EMAIL.search(text)) or any(_is_phone(*member) for member in _members(name, text)):
        return True
    if _PHONE_IN_TEXT.search(text) or any(_passes_luhn(found[0]) for found in _CARD_IN_TEXT.finditer(text)):
        return True
    is_named = personal_kind(name, []) or (_CARD_NAME.search(name) and sum(map(str.isdigit, text)) >= 12)
    return bool(is_named) and len(text) > len("false")


def _members(name: str, value: str) -> list[tuple[str, str]]:
    """The value with its name, or the strings in a JSON list or object with theirs."""
    if not value.startswith(("[", "{")):
        return [(name, value)]
    return [(key or name, text) for key, text in _JSON_STRING.findall(value[:2000])]


def _is_phone(name: str, value: str) -> bool:
    return bool((_LOCAL_PHONE if _PHONE_NAME.search(name) else _PHONE).fullmatch(value))


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
