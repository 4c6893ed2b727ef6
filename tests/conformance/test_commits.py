"""Nothing commits before the audit, whatever a hook, a header, a macro or a materialization sends.

`COMMITS_SEEDS="0 1 2"` chooses the generated projects.
"""

import os
import random
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from nightly import reading
from support import Project, between

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.engines("duckdb", "postgres")]
SEEDS = os.environ.get("COMMITS_SEEDS", "0").split()
MODELS = 24
RULE = between("amount", 0)
CURE = "`meta: {gate: false}`"
SELECT = "select {{ var('night') }} as id, 5 as amount"
ROUTES = (
    "{{% do run_query({}) %}}",
    "{{% do adapter.execute({}) %}}",
    "{{% do adapter.add_query({}, auto_begin=false) %}}",
    "{{% call statement(auto_begin=false) %}}{{{{ {} }}}}{{% endcall %}}",
)
STEPS = {  # `@` is the model's table, and `#` its log, whose trigger spoils the table
    "add": "insert into @ values (7, 7)",
    "raise": "update @ set amount = amount * 2",
    "add_bad": "insert into @ values (8, -1)",
    "spoil": "update @ set amount = -1 where id = (select min(id) from @)",
    "trigger": "insert into # values (1)",
    "repair": "update @ set amount = 1 where amount < 0",
    "read": "select count(*) from @",
    "commit": "commit; begin",
    "fail": "update @ set no_such_column = 1",
    "rollback": "rollback; begin",
}
WEIGHTS = {"add": 3, "raise": 3, "repair": 3, "commit": 4, "fail": 0.4, "rollback": 0.3}
COMMIT_CALLS = (
    "{% do adapter.commit() %}{% call statement() %} select 1 {% endcall %}",
    "{% do adapter.create_schema(this.without_identifier()) %}{% call statement() %} select 1 {% endcall %}",
)
CUSTOM = """
{{% materialization {name}, default %}}
  {{{{ run_hooks(pre_hooks, inside_transaction=false) }}}}{{{{ run_hooks(pre_hooks) }}}}
  {{% call statement('main') %}}
    create table if not exists {{{{ this }}}} (id int, amount int); insert into {{{{ this }}}} {{{{ sql }}}}
  {{% endcall %}}
  {steps}
  {{{{ run_hooks(post_hooks) }}}}{{% do adapter.commit() %}}{{{{ run_hooks(post_hooks, inside_transaction=false) }}}}
  {{{{ return({{'relations': [this.incorporate(type='table')]}}) }}}}
{{% endmaterialization %}}
"""
TRIGGER = {
    "duckdb": "create trigger {0}_spoils after insert on {0}_log for each statement update {0} set amount = -1",
    "postgres": """create function {0}_spoil() returns trigger language plpgsql
        as $$ begin update main.{0} set amount = -1; return null; end $$;
        create trigger spoils after insert on {0}_log execute function {0}_spoil()""",
}
READER_PLUGIN = '''
"""Reads the tables from a thread of dbt's own process, which is the only one that can open a DuckDB file."""
import threading, time
import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

class Plugin(BasePlugin):
    def initialize(self, config):
        self.query = config["query"]

    def configure_connection(self, connection):
        threading.Thread(target=self.poll, args=[connection.cursor()], daemon=True).start()

    def poll(self, cursor):
        while True:
            try:
                answer = cursor.execute(self.query).fetchall()
            except duckdb.Error:  # dbt has closed the database
                return
            with open("seen.txt", "a") as seen:
                print(answer, file=seen)
            time.sleep(0.03)
'''


@dataclass
class Script:
    """A random model. Its BEGINs and COMMITs are in places where plain dbt can run them too."""

    name: str
    chance: random.Random
    steps: list = field(default_factory=list)

    def __post_init__(self):
        self.kind = self.chance.choice(["table", "incremental", "custom"])

    def sql(self, *left_out):
        left_out += ("trigger",) * (self.kind == "table")  # the trigger would stop the swap
        steps = [step for step in STEPS if step not in left_out]
        chosen = self.chance.choices(steps, [WEIGHTS.get(step, 1) for step in steps], k=self.chance.randint(1, 2))
        self.steps += chosen
        return "; ".join(STEPS[step] for step in chosen).replace("#", f"main.{self.name}_log")

    def sent(self, sql, *, as_text=True):
        if as_text and self.chance.random() < 0.5:
            return sql.replace("@", "{{ this }}")
        return self.chance.choice(ROUTES).format(f"'{sql}' | replace('@', this | string)")

    def some(self, make, most):
        return [make() for _ in range(self.chance.randint(0, most))]

    def in_transaction(self, **options):
        opening = "{% call statement() %} select 1 {% endcall %}"
        return opening + (self.chance.choice(COMMIT_CALLS) if self.chance.random() < 0.25 else self.sent(self.sql(), **options))  # fmt: skip

    def outside(self):
        """A late hook runs only on rows that have passed, so it cannot repair them."""
        sql = self.sql("commit", "rollback", "repair")
        sql = self.chance.choice([sql, sql, f"begin; {sql}; commit"])
        return {"sql": self.chance.choice([self.sent(sql)] * 3 + ["vacuum {{ this }}"]), "transaction": False}

    def write(self, project):
        config, steps = {"materialized": self.name if self.kind == "custom" else self.kind}, []
        config["pre_hook"] = [*self.some(self.outside, self.chance.random() < 0.4), *self.some(self.in_transaction, 1)]  # fmt: skip
        config["post_hook"] = [*self.some(self.in_transaction, 2), *self.some(self.outside, 1)]
        if self.kind == "custom":
            steps = self.some(lambda: self.in_transaction(as_text=False), 3)
        elif self.kind == "table" and self.chance.random() < 0.3:
            config["sql_header"] = self.sql().replace("@", f"main.{self.name}") + ";"
        project.write(f"macros/{self.name}.sql", CUSTOM.format(name=self.name, steps="\n".join(steps)))
        jinja = (
            self.sent(self.sql("commit", "rollback", "trigger"), as_text=False) if self.chance.random() < 0.15 else ""
        )
        project.model(self.name, f"{{% if execute %}}{jinja}{{% endif %}}{SELECT}", RULE, **config)


def without_gate(engine, project, folder):
    plain = engine.project(Project(shutil.copytree(project.root, folder / "plain" / "shop")))
    (plain.root / "layergate.yml").unlink()
    plain.edit("dbt_project.yml", "{{ layergate_required() }}", "")
    return plain


@contextmanager
def watched(engine, project, query):
    """Yields a set, which ends up holding every answer that a polling reader got."""
    answers = set()
    if engine.name == "duckdb":
        project.write("plugins/polling.py", READER_PLUGIN)
        plugin = {"module": "polling", "config": {"query": query}}
        engine.project(project, plugins=[plugin], module_paths=[str(project.root / "plugins")])
        yield answers
        answers |= set(project.read("seen.txt").splitlines())
    else:
        with reading(lambda: str(project.rows(query)), pause=0.03) as seen:
            yield answers
        answers |= set(seen)


@pytest.mark.parametrize("seed", SEEDS)
def test_hooks_and_materializations_write_commit_and_fail_in_any_order(engine, project, tmp_path, seed):
    names, plain = [f"dwd_{i}" for i in range(MODELS)], without_gate(engine, project, tmp_path)
    for each in (project, plain):
        scripts = [Script(name, random.Random(f"{seed} {name}")) for name in names]
        for script in scripts:
            script.write(each)
            each.rows(f"create table {script.name} as select 1 as id, 5 as amount; create table {script.name}_log (n int)")  # fmt: skip
            if "trigger" in script.steps:
                each.rows(TRIGGER[engine.name].format(script.name))

    plain.dbt("run", "--vars", "night: 2")
    lowest = " union all ".join(f"select min(amount) as lowest from main.{name}" for name in names)
    with watched(engine, project, f"select bool_and(coalesce(lowest, -1) > 0) from ({lowest}) as every") as answers:
        project.dbt("run", "--vars", "night: 2")

    assert answers == {"[(True,)]"}
    status = project.status()
    for script in scripts:
        name, rows = script.name, plain.table(script.name)
        fails = bool({"fail", "rollback"} & set(script.steps))
        is_spoiled = any(amount < 0 for _, amount in rows)
        expected = {"error", "blocked"} if fails else {"blocked"} if is_spoiled else {"published"}
        assert status[name] in expected, project.read(f"models/dwd/{name}.sql")
        assert project.table(name) == ([(1, 5)] if fails or is_spoiled else rows), project.read(f"models/dwd/{name}.sql")  # fmt: skip
    assert {"published", "blocked"} <= set(status.values())
    assert project.tables() == {*names, *(f"{name}_log" for name in names)}


def test_a_materialization_that_commits_in_steps_is_audited_once_by_all_its_tests(project):
    steps = """{% do adapter.commit() %}
        {% call statement() %} insert into {{ this }} values ({{ var('second') }}, 5) {% endcall %}"""
    project.write("macros/steps.sql", CUSTOM.format(name="steps", steps=steps))
    project.model("dwd_hub", SELECT, materialized="steps")
    project.write("models/schema.yml", {"models": [{"name": "dwd_hub", "columns": [{"name": "id", "data_tests": ["not_null"]}]}]})  # fmt: skip
    project.write("tests/in_pairs.sql", "select count(*) from {{ ref('dwd_hub') }} having count(*) not in (2, 6)")

    assert "Nothing is published" in project.build("--vars", "{night: 1, second: 'null'}", passes=False)
    assert project.tables() == set()
    project.build("--vars", "{night: 1, second: 2}")
    output = project.build("--vars", "{night: 3, second: 4}", passes=False)
    assert "the test in_pairs must pass" in output
    assert "The published table is unchanged" in output
    assert project.table("dwd_hub", "id") == [(1,), (2,)]


def test_a_packages_hook_that_begins_and_commits_is_built_and_gated(project):
    project.write("packages.yml", {"packages": [{"local": "web"}]})
    project.write("web/dbt_project.yml", {"name": "web", "version": "1.0.0"})
    config = "{{ config(materialized='table', post_hook='begin; select 1; commit;') }}"
    project.write("web/models/visits.sql", config + " select {{ var('id', 1) }}::int as id")
    project.write("web/models/schema.yml", {"models": [{"name": "visits", "columns": [{"name": "id", "data_tests": ["not_null"]}]}]})  # fmt: skip
    assert project.dbt("deps").returncode == 0
    project.build()
    assert "BLOCKED  visits" in project.build("--vars", "id: 'null'", passes=False)
    assert project.table("visits") == [(1,)]


def test_what_cannot_wait_for_the_audit_is_rolled_back_and_names_the_cure(engine, project):
    hooks = {"dwd_rollback": "rollback", "dwd_unread": "select 'never closed"}
    if engine.name == "postgres":
        project.rows("create procedure commits() language plpgsql as $$ begin commit; end $$")
        hooks["dwd_procedure"] = {"sql": "call main.commits()", "transaction": False}
        hooks["dwd_hidden"] = ["set standard_conforming_strings = off", r"select '\''; commit; --'"]
    else:
        hooks["dwd_swallowed"] = "{% do adapter.location_exists('no_such.csv') %} update {{ this }} set amount = -1"
        project.write("macros/own.sql", "{% materialization own, default, supported_languages=['python'] %}{% endmaterialization %}")  # fmt: skip
        project.write("models/dwd_python.py", "def model(dbt, session):\n    dbt.config(materialized='own')\n    return None")  # fmt: skip
        project.suite("dwd_python", RULE)
    for name, hook in hooks.items():
        project.rows(f"create table {name} as select 1 as id, 5 as amount")
        project.model(name, SELECT, RULE, materialized="incremental", post_hook=hook)
    project.write("macros/nothing.sql", "{% materialization nothing, default %}{% call statement('main') %} select 1 {% endcall %}{{ return({'relations': []}) }}{% endmaterialization %}")  # fmt: skip
    project.model("dwd_nothing", SELECT, RULE, materialized="nothing")

    project.build("--vars", "night: 2", passes=False)

    results = project.results()
    assert {name: (r["status"], CURE in r["message"]) for name, r in results.items()} == dict.fromkeys([*hooks, "dwd_nothing", *["dwd_python"] * (engine.name == "duckdb")], ("error", True))  # fmt: skip
    assert [project.table(name) for name in hooks] == [[(1, 5)]] * len(hooks)


def test_a_harmless_late_hook_runs_after_the_commit_and_its_failure_says_so(project):
    late = {"sql": "{{ 'create index late' }} on {{ this }} (no_such_column)", "transaction": False}
    project.model("dwd_orders", SELECT, RULE, post_hook=late)
    assert "The audited rows are published" in project.build("--vars", "night: 1", passes=False)
    assert project.table("dwd_orders") == [(1, 5)]


def test_a_block_undoes_what_the_models_own_jinja_wrote(project):
    emptying = "{% if execute and is_incremental() %}{% do run_query('delete from ' ~ this ~ '; commit') %}{% endif %}"
    project.model("dwd_orders", emptying + "select {{ var('amount') }} as amount", RULE, materialized="incremental")
    for amount, published in [(1, 1), (-1, 1), (2, 2)]:
        project.build("--vars", f"amount: {amount}", passes=amount > 0)
        assert project.table("dwd_orders") == [(published,)]
