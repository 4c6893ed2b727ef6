import re

from layergate.text import shown


def code(text: str | None, width: int = 200) -> str:
    """As code, so that no name can be markup or a mention."""
    return f"`{re.sub(r'[`|]', ' ', shown(text, width))}`" if text else ""
