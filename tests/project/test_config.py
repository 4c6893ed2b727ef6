import pytest

from layergate.errors import Location, UserError
from layergate.project.config import load_config
from layergate.project.meta import Meta


def load(tmp_path, text):
    (tmp_path / "layergate.yml").write_text(text)
    return load_config(tmp_path)


def test_an_empty_file_gives_the_defaults(tmp_path):
    config = load(tmp_path, "# nothing yet\ntimezone:\nalerts:\n#  - url: x\n")
    assert (config.timezone, list(config.layers)) == ("UTC", ["buffer", "ods", "dim", "dwd", "tmp", "dws", "app"])


def test_env_var_works_as_in_dbt(tmp_path, monkeypatch):
    monkeypatch.setenv("ZONE", "Asia/Tokyo")
    config = load(tmp_path, """timezone: "{{ env_var('ZONE') }}"\nledger: "{{ env_var('UNSET', 'sqlite:///x') }}" """)
    assert (config.timezone, config.ledger) == ("Asia/Tokyo", "sqlite:///x")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("\ntimezon: UTC", "layergate.yml:2: Unknown key `timezon`. Did you mean `timezone`?"),
        ("timezone: America/NewYork", "Did you mean `America/New_York`?"),
        ("layers:\n  stg: {read: [source]}", "layergate.yml:2: Unknown key `read`. Did you mean `reads`?"),
        ("layers: {stg: {reads: [sources]}}", "Did you mean `source`?"),
        ("ledger: \"{{ env_var('UNSET') }}\"", "layergate.yml:1: The environment variable UNSET is not set."),
        ("ledger: {{ env_var('X') }}", "must be in quotes"),
        ("timezone:\u00a0UTC\nledger: x", "non-breaking space"),
        ("```yaml\ntimezone: UTC\n```", "Remove the ``` lines"),
        ("timezone: UTC\ntimezone: UTC", "given twice. Remove one."),
        ("- timezone", "should hold `key: value` lines"),
    ],
)
def test_mistake(tmp_path, text, says):
    with pytest.raises(UserError) as raised:
        load(tmp_path, text)
    assert says in str(raised.value)


def test_meta_takes_what_yaml_makes_of_a_time_and_refuses_what_it_cannot_read():
    def meta(**values):
        return Meta(values, "orders", Location("schema.yml"))

    assert [meta(deadline=value).deadline() for value in (570, "9:30", "09:30:00")] == ["09:30"] * 3
    assert [meta(lifecycle=value).lifecycle_days() for value in ("90d", "90 days", "Forever")] == [90, 90, None]
    for mistake in (meta(asset_level="A5").level, meta(deadline=9).deadline, meta(lifecycle="3m").lifecycle_days):
        with pytest.raises(UserError, match=r"schema\.yml: .* on orders should be"):
            mistake()


def test_a_secret_is_needed_only_by_the_commands_that_use_it(tmp_path):
    unset = "\"{{ env_var('UNSET') }}\""
    assert list(load(tmp_path, f"alerts: [{{url: {unset}}}]\ndestinations: {{ops: {unset}}}").destinations) == ["ops"]
    with pytest.raises(UserError, match=r"layergate.yml:1: The environment variable UNSET"):
        load_config(tmp_path, "alerts")
