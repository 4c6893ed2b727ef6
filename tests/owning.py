"""Two projects and one destination. Each story is played at every kind of destination."""

import shutil
from datetime import date

import pytest
from delivering import deliver

import nightly
from layergate.errors import UserError
from nightly import load
from support import Project


def checkout(project, name, *, without=(".layergate", "warehouse.duckdb", "releases")):
    folder = project.root.parent / f"{project.root.name}-{name}"
    return Project(shutil.copytree(project.root, folder, ignore=shutil.ignore_patterns("target", *without)))


def only_its_owner_releases(project, destination, total):
    for amount in (1, 2):
        load(project, amount)
        project.build()
    other = checkout(project, "developer")
    load(other, 7)
    assert f"run `layergate take-over sales {destination} --target dev`" in other.build(passes=False)
    assert total() == 2000

    assert other.layergate("take-over", "sales", destination).returncode == 0
    assert total() == 2000
    other.build()
    assert total() == 7000
    refusal = project.layergate("rollback", "sales")
    assert (refusal.returncode, "not in this project's ledger" in refusal.stderr, total()) == (2, True, 7000)

    project.layergate("take-over", "sales", destination)
    project.build()  # of the rows that it released last, which are no longer there
    assert total() == 2000
    assert (project.layergate("rollback", "sales").returncode, total()) == (0, 1000)


def products_share_the_table_of_releases(url, read):
    """`read` gives the product, table and day of the month of each row."""
    deliver(url, "sales", date(2024, 3, 1), orders="select 1 as id", totals="select 1 as n")
    deliver(url, "stock 'é'", None, shelves="select 1 as id")
    stock = ("stock 'é'", "shelves", None)
    deliver(url, "sales", date(2024, 3, 2), orders="select 2 as id", totals="select 2 as n")
    assert read() == {("sales", "orders", 2), ("sales", "totals", 2), stock}
    deliver(url, "sales", date(2024, 3, 3), orders="select 3 as id, 'new' as note")
    assert read() == {("sales", "orders", 3), stock}
    with pytest.raises(UserError):
        deliver(url, "sales", date(2024, 3, 4), orders=f"select 'nan'::double as {'n' * 70}")
    assert read() == {("sales", "orders", 3), stock}
    deliver(url, "renamed", date(2024, 3, 5), orders="select 5 as id, 'new' as note")
    assert read() == {("renamed", "orders", 5), stock}


def a_release_of_0_2_0_stays_with_its_ledger(tmp_path, old_release, destination, settings, total):
    """Both projects released there under 0.2.0, which let them."""
    last = Project(tmp_path / "last")
    old_release(Project(tmp_path), "layergate", "init", "last")
    nightly.set_up(last, destination)
    (last.root / "expectations/app/app_totals.yml").unlink()
    last.write("layergate.yml", settings)
    first = checkout(last, "first")
    for project, rows in ((first, 10), (last, 1000)):
        load(project, 1, rows)
        old_release(project, "dbt", "build")
    fresh = checkout(last, "fresh")
    load(fresh, 1)
    for project in (first, fresh):
        assert "is refused" in project.build(passes=False)
    assert total() == 1000
    load(last, 2)
    last.build()
    assert total() == 2000
    assert (last.layergate("rollback", "sales").returncode, total()) == (0, 1000)
