"""The first level, on adapters that use the generic stage. `ADAPTERS="spark clickhouse"` chooses among them."""

import json
import os

import pytest
from warehouses import on_adapter

from engines import OnPostgres
from support import Project

ADAPTERS = os.environ.get("ADAPTERS", "otherduck").split()


class OnAnyAdapter(Project):
    def rows(self, sql):
        done = self.dbt("show", "--inline", sql, "--output", "json", "--quiet", "--limit", "-1")
        assert done.returncode == 0, done.output
        return [tuple(row.values()) for row in json.loads(done.stdout)["show"]]

    def table(self, name, columns="*"):
        return sorted(self.rows(f"select {columns} from {{{{ ref('{name}') }}}}"))

    def listed(self, suffix=""):
        """The names of the tables in the target's schema, or in the one with this suffix."""
        schema = f"api.Relation.create(target.database or none, target.schema ~ '{suffix}').quote(false, false)"
        macro = f"{{% macro listed() %}}{{% for row in list_relations_without_caching({schema}) %}}{{{{ print('listed ' ~ row[0 if target.type == 'clickhouse' else 1]) }}}}{{% endfor %}}{{% endmacro %}}"
        self.write("macros/listed.sql", macro)
        done = self.dbt("run-operation", "listed", "--quiet")
        assert done.returncode == 0, done.output
        names = {line.split()[1].lower() for line in done.stdout.splitlines() if line.startswith("listed ")}
        names.discard("identity_v1")
        # The emulator keeps temporary tables.
        return {name for name in names if self.adapter != "snowflake" or not name.endswith("__dbt_tmp")}


@pytest.fixture(params=ADAPTERS)
def project(request, project, monkeypatch):
    monkeypatch.setenv("TEST_IMPORT", "adapters.stand_ins")
    kind = request.param
    if kind == "otherpg":
        OnPostgres(request.getfixturevalue("postgresql").url.port).project(project)
    elif kind != "otherduck":
        (engine := on_adapter(kind, request)).project(project)
        for name, value in engine.environment(project).items():
            monkeypatch.setenv(name, value)
    project.set_target("dev", project.target("dev") | {"type": kind})
    moved = OnAnyAdapter(project.root)
    moved.adapter = kind
    return moved


def pytest_collection_modifyitems(items):
    """A test that is marked `adapter(...)` concerns only that one."""
    marked = ((item, item.get_closest_marker("adapter")) for item in items)
    items[:] = [item for item, marker in marked if not marker or item.callspec.params["project"] in marker.args]
