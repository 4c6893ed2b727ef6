import json
import re

from support import not_null, run


def test_status_and_the_site_before_and_after_a_block(project):
    project.model("ods_orders", "select null::int as id", not_null("id"))
    project.model("dwd_orders", "from {{ ref('ods_orders') }}")
    assert "Nothing has been built" in project.layergate("status").stdout
    assert json.loads(project.layergate("status", "--json").stdout)["models"] == []
    assert project.layergate("docs").returncode == 0
    assert "Nothing has been built yet" in project.read("target/site/index.html")

    project.build(passes=False)
    listing = run("layergate", "status", "--project-dir", project.root, cwd=project.root.parent)
    assert listing.returncode == 1
    assert re.search(r"ods_orders +Ax +blocked +0/1 +id must not be null", listing.stdout)
    assert "BLOCKED  ods_orders" in project.layergate("status", "ods_orders").stdout
    mistyped = project.layergate("status", "ods_order")
    assert (mistyped.returncode, "Did you mean `ods_orders`?" in mistyped.stderr) == (2, True)
    assert "has no target `prd`" in project.layergate("status", "--target", "prd").stderr

    project.layergate("docs")
    site = project.root / "target" / "site"
    assert "id must not be null" in (site / "models" / "ods_orders.html").read_text()
    links = [
        (page, link)
        for page in site.rglob("*.html")
        for link in re.findall(r'href="(?!data:)([^"#]+)', page.read_text())
    ]
    assert len(links) > 5
    assert [link for page, link in links if not (page.parent / link).is_file()] == []

    (project.root / "models/dwd/dwd_orders.sql").unlink()
    project.build(passes=False)
    assert list(project.status()) == ["ods_orders"]
