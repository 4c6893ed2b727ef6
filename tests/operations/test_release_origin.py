"""A release comes from the warehouse that the ledger describes, and replaces no other's."""

import os
import shutil
import stat
import struct

import duckdb
import owning
import pytest

import nightly
from layergate.release.permissions import copy_access
from nightly import load
from partitions.test_upgrade import old_release  # noqa: F401
from support import Project, run

pytestmark = pytest.mark.usefixtures("lean_dbt")


@pytest.fixture
def shared(tmp_path):
    return tmp_path / "shared releases"


@pytest.fixture
def total(shared):
    def read():
        with duckdb.connect(shared / "sales.duckdb", read_only=True) as connection:
            return connection.execute("from app_totals").fetchone()[0]

    return read


@pytest.fixture
def shop(project, shared):
    nightly.set_up(project, "file")
    project.write("layergate.yml", {"releases": {"folder": str(shared), "keep": 2}})
    load(project, 1)
    return project


def test_only_its_owner_releases_to_a_file(shop, total):
    owning.only_its_owner_releases(shop, "file", total)
    assert "Did you mean `file`?" in shop.layergate("take-over", "sales", "files").stderr


def test_a_file_of_0_2_0_stays_with_its_ledger(tmp_path, old_release, shared, total):  # noqa: F811
    settings = {"releases": {"folder": str(shared)}}
    owning.a_release_of_0_2_0_stays_with_its_ledger(tmp_path, old_release, "file", settings, total)


def test_a_moved_project_and_a_rebuilt_warehouse_release_and_the_copy_left_behind_does_not(shop, total):
    shop.build()
    moved = owning.checkout(shop, "moved", without=())
    (moved.root / "warehouse.duckdb").unlink()
    load(moved, 2)
    assert "app_totals was last built in another warehouse" in moved.build("-s", "app_orders")
    assert total() == 1000
    moved.build("-s", "app_totals")
    assert total() == 2000
    assert "is refused" in shop.build(passes=False)

    again = owning.checkout(moved, "again", without=())
    again.build("-s", "app_totals")  # the ledger's result for app_orders still counts
    load(again, 3)
    again.build()
    assert total() == 3000


def test_a_second_warehouse_under_one_ledger_does_not_release(shop, total):
    shop.edit("profiles.yml", "warehouse.duckdb", "\"{{ env_var('FOLDER', '.') }}/warehouse.duckdb\"")
    shop.build()
    second, there = Project(shop.root / "second"), {"FOLDER": "second"}
    second.root.mkdir()
    shutil.copy(shop.root / "warehouse.duckdb", second.root)
    load(second, 7)
    assert "another warehouse than the one" in shop.build(passes=False, env=there)
    assert "app_orders was last built in another warehouse" in shop.build("-s", "app_totals")
    assert total() == 1000
    load(shop, 2)
    (shop.root / "warehouse.duckdb").replace(second.root / "warehouse.duckdb")
    shop.build(env=there)
    assert total() == 2000


def test_a_restored_warehouse_is_not_released_on_the_ledgers_newer_results(shop, total):
    shop.build()
    backup = (shop.root / "warehouse.duckdb").read_bytes()
    load(shop, 2)
    shop.build()
    shop.write("warehouse.duckdb", backup)
    assert "app_orders was last built in another warehouse" in shop.build("-s", "app_totals")
    assert total() == 2000


def test_a_relative_path_is_the_projects_from_any_folder(shop, total, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    flags = ["--project-dir", shop.root, "--profiles-dir", shop.root]
    assert run("dbt", "build", *flags, cwd=elsewhere).returncode == 0
    assert (shop.table("app_totals"), total()) == ([(1000,)], 1000)
    assert "1000" in run("dbt", "show", "--inline", "select * from app_totals", *flags, cwd=elsewhere).stdout
    assert run("layergate", "profile", "app_orders", *flags, cwd=elsewhere).returncode == 0
    load(shop, 2)
    assert (run("layergate", "build", cwd=shop.root / "models").returncode, total()) == (0, 2000)
    assert not [*elsewhere.glob("*.duckdb"), *(shop.root / "models").glob("*.duckdb")]

    load(Project(elsewhere), 7)
    for program in ("dbt", "layergate"):
        done = run(program, "build", *flags, cwd=elsewhere)
        assert (done.returncode, "Make the path absolute" in done.output) == (2, True)
    assert (Project(elsewhere).tables(), total()) == ({"input"}, 2000)


def test_a_private_file_stays_private_and_so_do_its_kept_copies(shop, shared):
    shop.build()
    file = shared / "sales.duckdb"
    group = 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(file, -1, group)
    file.chmod(0o640)
    load(shop, 2)
    shop.build()
    assert (stat.S_IMODE(file.stat().st_mode), file.stat().st_gid) == (0o640, group)
    kept = (shared / ".kept" / "sales").stat()
    assert not kept.st_mode & (0o007 if kept.st_gid == group else 0o077)


def test_an_access_control_list_is_copied_and_none_is_inherited(tmp_path):
    anyone, name = 0xFFFFFFFF, "system.posix_acl_access"
    entries = [(1, 6, anyone), (2, 4, 4242), (4, 0, anyone), (16, 4, anyone), (32, 0, anyone)]  # one more user reads
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    listed, plain, new = (Project(tmp_path).write(file, "") for file in ("listed", "plain", "new"))
    try:
        os.setxattr(listed, name, acl)
    except (OSError, AttributeError):
        pytest.skip("this file system has no access control lists")
    copy_access(listed, new)
    assert os.getxattr(new, name) == acl
    copy_access(plain, new)
    assert name not in os.listxattr(new)
