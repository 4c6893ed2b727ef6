"""A feed of full exports that 0.4.0 loaded, with a day that deleted every key, is upgraded and renamed at once."""

import pytest
from conformance.test_checksum_upgrade import COMMIT_OF_0_4_0

from partitions.feeds import D1, D2, D3, land
from partitions.released import released
from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")


def rename_every_model(project):
    for file in [*project.root.glob("models/**/*.*"), *project.root.glob("expectations/**/*.yml")]:
        claim = f"{{{{ config(meta={{'renamed_from': '{file.stem}'}}) }}}}\n" if file.suffix == ".sql" else ""
        text = claim + file.read_text().replace("_shop_people", "_shop_staff")
        file.unlink()
        file.with_name(file.name.replace("people", "staff")).write_text(text)


def test_nothing_is_loaded_again_and_a_replay_keeps_the_deletes(project, tmp_path):
    old_release = released(COMMIT_OF_0_4_0, tmp_path / "old")
    for file in (project.root / "macros/layergate").iterdir():
        file.unlink()
    old_release(project, "layergate", "init")
    for day, ids in ((D1, range(50)), (D2, []), (D3, range(50))):
        land(project, "people", day, " / ".join(["id,n", *(f"{i},{-1 if (i, day) == (3, D1) else 1}" for i in ids)]))
    project.new("people", "--key", "id", "--history", "--snapshot")
    project.suite("ods_shop_people", between("n", 0, mostly=0.5, meta={"quarantine": True}))
    old_release(project, "dbt", "build")
    versions = project.table("dwd_shop_people_zip")
    assert len(versions) == 99

    assert project.layergate("init").returncode == 0
    rename_every_model(project)
    assert project.build().count("nothing new") == 1  # the others replay once, since a change was set aside
    assert project.table("dwd_shop_staff_zip") == versions

    # What a build leaves that is killed between two steps, on an engine without transactions.
    project.rows("delete from _layergate.renames_v1")
    project.rows("alter table main_audit.ods_shop_staff__quarantine rename to ods_shop_people__quarantine")
    assert project.build().count("nothing new") == 3
    assert project.table("main_audit.ods_shop_staff__quarantine", "id") == [(3,)]

    project.build("--full-refresh")
    assert project.table("dwd_shop_staff_zip") == versions
