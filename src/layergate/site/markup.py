"""Descriptions, code and ages as a page shows them. Markup in them stays text, and no image is fetched."""

from datetime import timedelta
from functools import cache

from markdown_it import MarkdownIt
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name

from layergate.project.durations import in_words
from layergate.text import without_secrets

_MARKDOWN = MarkdownIt("js-default").disable("image")
_FORMATTER = HtmlFormatter(nowrap=True)


def markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.render(without_secrets(text)) if text else "")


@cache
def plain(text: str) -> str:
    """A description's words, without its markup."""
    return markdown(text).striptags()


def to_the_minute(length: timedelta) -> str:
    minutes = round(length / timedelta(minutes=1))
    return in_words(timedelta(minutes=minutes)) if minutes > 0 else "under a minute"


def highlighted(code: str, language: str) -> Markup:
    return Markup(highlight(without_secrets(code), _lexer(language), _FORMATTER))


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name("sql+jinja" if language == "sql" else language)
