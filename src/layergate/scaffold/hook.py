"""Adds the on-run-start hook to a dbt_project.yml, leaving every other character as it is."""

import yaml

from layergate.errors import Location, UserError
from layergate.project.place import DBT_PROJECT_FILE

HOOK = "{{ layergate_required() }}"
KEY = "on-run-start"


def with_hook(text: str) -> str:
    try:
        before = yaml.safe_load(text)
        hooks = before.get(KEY) or []
        hooks = [hooks] if isinstance(hooks, str) else hooks
        if any("layergate_required" in str(hook) for hook in hooks):
            return text
        edited = _spliced(text).replace("\r\n", "\n").replace("\n", "\r\n" if "\r\n" in text else "\n")
        if yaml.safe_load(edited) == before | {KEY: [HOOK, *hooks]}:
            return edited
    except (yaml.YAMLError, AttributeError, TypeError):
        pass
    raise UserError(
        f'Cannot edit this file. Add `- "{HOOK}"` under `{KEY}:` and run again.', Location(DBT_PROJECT_FILE)
    )


def _spliced(text: str) -> str:
    entry = f'"{HOOK}"'
    settings = yaml.compose(text)
    assert settings
    key, value = next(((k, v) for k, v in settings.value if k.value == KEY), (None, None))
    if key is None or value is None:
        ending = "" if text.endswith("\n") else "\n"
        return f"{text}{ending}\n# Stops dbt where layergate is not installed.\n{KEY}:\n  - {entry}\n"
    start, end = value.start_mark.index, value.end_mark.index
    if isinstance(value, yaml.SequenceNode) and value.flow_style:
        return f"{text[: start + 1]}{entry}{', ' if value.value else ''}{text[start + 1 :]}"
    if isinstance(value, yaml.SequenceNode):
        return f"{text[:start]}- {entry}\n{' ' * value.start_mark.column}{text[start:]}"
    own = "" if yaml.safe_load(text[start:end]) is None else f"\n- {text[start:end]}"
    return f"{text[: key.end_mark.index]}:\n- {entry}{own}{text[end:]}"
