"""The package as users get it: built, installed outside the checkout, and run through its real commands."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import REPOSITORY, Project, rule


def shell(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A new environment with layergate from a wheel that was built from an sdist. It borrows the dependencies."""
    folder = tmp_path_factory.mktemp("installed")
    shell(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, REPOSITORY, cwd=folder)
    venv.create(folder / "env")
    python = folder / "env" / "bin" / "python"
    shell(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *folder.glob("*.whl"), cwd=folder)
    (next(folder.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(folder) in shell(python, "-c", "import layergate; print(layergate.__file__)", cwd=folder).stdout
    return python


def dbt_build(python, folder):
    """Returns dbt's output, followed by the names of all the modules that it imported."""
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from dbt.cli.main import cli; cli(['build'])"
    )
    return shell(python, "-c", script, cwd=folder).stdout


def test_the_example_builds_from_the_wheel(python, tmp_path):
    shell(Path(python).parent / "layergate", "init", "new", "--example", cwd=tmp_path)
    output = dbt_build(python, tmp_path / "new")
    assert "rules passed" in output
    assert (tmp_path / "new" / ".schemas" / "suite.json").exists()

    project = Project(tmp_path / "new")  # the one rule that needs scipy
    shares = {"values": ["Monday", "Sunday"], "weights": [0.5, 0.5]}
    project.model(
        "dim_two",
        "select unnest(['Monday', 'Sunday']) as day",
        rule("column_kl_divergence_to_be_less_than", column="day", partition_object=shares, threshold=0.01),
    )
    assert "OK 2, 2 rules passed" in dbt_build(python, project.root)


def test_a_project_without_layergate_yml_is_left_alone(python, tmp_path):
    project = Project(tmp_path)
    project.write("dbt_project.yml", "name: plain\nprofile: plain")
    project.write("profiles.yml", "plain: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}")
    project.write("models/orders.sql", "select 1 as id")
    modules = set(dbt_build(python, tmp_path).split())
    assert "dbt_layergate" in modules
    assert not modules & {"layergate", "great_expectations"}
    assert not (tmp_path / ".layergate").exists()
