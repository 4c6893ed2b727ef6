"""What layergate needs of dbt is checked before anything is built."""

import jinja2
import pytest
from dbt.task.run import ModelRunner

from layergate.dbt.patches import mismatches
from layergate.scaffold.projects import BUNDLE


def test_a_patched_method_with_other_parameters_is_noticed(monkeypatch):
    assert mismatches() == []
    monkeypatch.setattr(ModelRunner, "compile_and_execute", lambda self, ctx, manifest: None)
    assert mismatches() == ["ModelRunner.compile_and_execute takes (ctx, manifest)"]


@pytest.mark.parametrize(
    ("version", "advice"), [("2.0.0a4", "cannot be gated.*dbt-core 1.10 to 1.13"), ("1.11.2", "Install it")]
)
def test_the_hook_says_what_to_do_where_layergate_is_not_active(version, advice):
    def refuse(message):
        raise RuntimeError(message)

    macro = jinja2.Template((BUNDLE / "macros/layergate/required.sql").read_text(encoding="utf-8"))
    names = {"execute": True, "flags": {"WHICH": "build"}, "exceptions": {"raise_compiler_error": refuse}}
    with pytest.raises(RuntimeError, match=advice):
        macro.make_module(names | {"dbt_version": version}).layergate_required()
