"""The manual's commands run, its links lead somewhere, and it covers every command."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml

from layergate import __version__
from layergate.cli.main import app
from layergate.scaffold.macros import version_of
from support import REPOSITORY, Project, run

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *(REPOSITORY / "docs").rglob("*.md")]
pytestmark = pytest.mark.usefixtures("lean_dbt")
COMMANDS = typer.main.get_command(app).commands


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (REPOSITORY / page).read_text(encoding="utf-8"), re.S | re.M)


def shell(script, folder):
    """It stops at a command that fails, unless that is marked so, in which case it must exit with 1."""
    script = re.sub(r"^(.*?) +# fails$", r"status=0; \1 || status=$?; test $status = 1", script, flags=re.M)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DBT_USE_COLORS": "false",
    }
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return " ".join(done.stdout.split())


def typed(script, folder):
    """As `shell`, but dbt and layergate are forked, which spares each its imports."""
    said = []
    for position, part in enumerate(re.split(r"^((?:dbt|layergate) .*)$", script, flags=re.M)):
        if position % 2:
            done = run(*shlex.split(part, comments=True), cwd=folder)
            assert done.returncode == part.endswith("# fails")
            said += done.stdout.split()
        else:
            output, _, folder = shell(f"{part}\necho now in $PWD", folder).rpartition("now in ")
            said += output.split()
    return " ".join(said)


def test_the_tutorial_runs_and_prints_what_it_says(tmp_path):
    found = blocks("docs/tutorial.md")
    output = typed("".join(code for kind, code in found if kind == "bash"), tmp_path)
    shown = [" ".join(line.split()) for kind, code in found if kind == "text" for line in code.splitlines()]
    assert [line for line in shown if line not in output] == []
    assert (tmp_path / "shop/target/site/index.html").exists()


def test_the_recipes_for_closing_erasing_and_reviewing_run_on_the_example(tmp_path, monkeypatch):
    found = blocks("docs/controls.md")
    script = "layergate init --example\ndbt build\n" + "".join(code for kind, code in found if kind == "bash")
    monkeypatch.setenv("LAYERGATE_ERASURE_KEY", re.search(r'ERASURE_KEY="(.*)"', script)[1])
    monkeypatch.delenv("DBT_WRITE_JSON")
    output = typed(script, tmp_path)
    shown = [" ".join(line.split()) for kind, code in found if kind == "text" for line in code.splitlines()]
    assert [line for line in shown if line not in output] == []
    assert Project(tmp_path).rows("select count(*) from dwd_flights_departures where tail_number = 'N14228'") == [(0,)]


def test_the_readmes_commands_run(tmp_path):
    """This suite is `make test`, tests/example/test_installed.py installs the package, and the demo has its own test."""
    lines = [
        line.partition("#")[0].strip()
        for kind, code in blocks("README.md")
        if kind == "bash"
        for line in code.splitlines()
    ]
    assert [line for line in lines if not line.startswith("layergate ")] == ["pip install .", "make demo", "make test"]
    project = Project(tmp_path / "path/to/project")
    project.write("dbt_project.yml", "name: own\nprofile: own")
    project.write("profiles.yml", "own: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}")
    project.land("orders/2024-03-14.csv", "id,amount\n1,5\n")
    for line in (line for line in lines if line.startswith("layergate ")):
        assert run(*line.split(), cwd=tmp_path if " init " in line else project.root).returncode == 0
    [suite] = [code for kind, code in blocks("README.md") if kind == "yaml"]
    project.write(suite.splitlines()[0].removeprefix("# "), suite)
    project.model("dwd_orders", "select -40 as amount", materialized="table")
    assert "amount must be at least 0: 1 of 1 row" in project.build(passes=False)
    assert project.table("ods_shop_orders", "id, amount") == [(1, 5)]


def test_the_demo_blocks_the_spoiled_day_and_publishes_its_repair(tmp_path, monkeypatch, capsys):
    def forked(command, cwd, **_):
        return run(command[0].name, *command[1:], cwd=cwd)

    make = ["make", "-n", "-o", ".venv/installed", "--no-print-directory", "demo"]
    assert subprocess.check_output(make, cwd=REPOSITORY, text=True) == ".venv/bin/python scripts/demo.py demo\n"
    monkeypatch.setattr(subprocess, "run", forked)

    runpy.run_path(REPOSITORY / "scripts/demo.py")["main"](tmp_path / "demo")

    assert "BLOCKED" in capsys.readouterr().out
    assert Project(tmp_path / "demo").rows("select max(dt)::varchar from app_flights_daily_report") == [("2013-02-14",)]


def test_the_cron_lines_run_in_a_fresh_checkout(project):
    """The monitor comes first, as it does for anyone who installs them before two in the morning."""
    project.model("ods_orders", "select 1 as id")
    project.write("secrets.sh", "")
    (project.root / ".venv").mkdir()
    (project.root / ".venv/bin").symlink_to(Path(sys.executable).parent)
    [crontab] = [code for kind, code in blocks("docs/operations.md") if kind == "cron"]
    build, monitor = (line.split(maxsplit=5)[5].replace("/srv/warehouse", ".") for line in crontab.splitlines())
    assert not (project.root / "logs").exists()
    shell(f"{monitor}  # fails", project.root)
    assert "No build has ever run" in project.read("logs/monitor.log")
    shell(build, project.root)
    assert project.table("ods_orders") == [(1,)]


def test_the_workflow_has_the_permissions_that_uploading_sarif_needs():
    [workflow] = [yaml.safe_load(code) for _, code in blocks("docs/changes.md") if "upload-sarif" in code]
    needed = {"actions": "read", "contents": "read", "security-events": "write"}
    assert workflow["jobs"]["review"]["permissions"] == needed


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example_that_parses_and_a_section_in_the_manual(name, tmp_path):
    assert "Example:" in run("layergate", name, "--help", cwd=tmp_path).stdout
    command = COMMANDS[name]
    example = re.search(rf"`layergate {name}\b([^`&>]*)", command.help.partition("Example:")[2])[1]
    command.make_context(name, shlex.split(example))
    assert re.search(
        rf"^## layergate .*\b{name}\b", (REPOSITORY / "docs/commands.md").read_text(encoding="utf-8"), re.M
    )


def test_every_link_has_its_page_and_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]

    links = [
        (page, *link.partition("#")[::2])
        for page in PAGES
        for link in re.findall(r"\]\(([^):]+)\)", page.read_text(encoding="utf-8"))
    ]
    targets = [(page.parent / path if path else page, anchor) for page, path, anchor in links]
    assert len(targets) > 50
    assert [
        (file, anchor) for file, anchor in targets if not file.exists() or (anchor and anchor not in anchors(file))
    ] == []


def test_the_macros_carry_this_version():
    assert {version_of(file) for file in (REPOSITORY / "macros/layergate").iterdir()} == {__version__}


def test_the_json_schemas_are_current_take_what_we_write_and_catch_typos():
    for file, text in runpy.run_path(REPOSITORY / "scripts/json_schemas.py")["files"]().items():
        assert file.read_text(encoding="utf-8") == text
    suite, config = (
        jsonschema.Draft7Validator(json.loads((REPOSITORY / f".schemas/{name}.json").read_text()))
        for name in ("suite", "layergate")
    )
    for file in (REPOSITORY / "expectations").rglob("*.yml"):
        suite.validate(yaml.safe_load(file.read_text(encoding="utf-8")))
    examples = [yaml.safe_load(code) for page in PAGES for kind, code in blocks(page) if kind == "yaml"]
    settings = [one for one in examples if isinstance(one, dict) and set(one) & set(config.schema["properties"])]
    assert len(settings) >= 4
    for one in settings:
        config.validate(one)
    for rules in (one for one in examples if isinstance(one, list) and "type" in one[0]):
        suite.validate(json.loads(json.dumps({"expectations": rules}, default=str)))  # an editor reads a date as text
    not_null = {"type": "expect_column_values_to_not_be_null"}
    wrong = [
        not_null,
        not_null | {"kwargs": {"colum": "a"}},
        not_null | {"kwargs": {"column": "a"}, "severity": "fatal"},
    ]
    assert not any(suite.is_valid({"expectations": [rule]}) for rule in wrong)
    assert not config.is_valid({"timezon": "UTC"})
