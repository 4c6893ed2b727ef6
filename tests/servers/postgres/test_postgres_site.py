from bs4 import BeautifulSoup

from support import between, rule, unique

ROWS = """
    select id, n, s, date '2024-03-01' + later as dt
    from (values (1, -1, 'a', 0), (1, 9, 'B', 0), (3, -3, 'c', 1)) t(id, n, s, later)
"""


def test_the_queries_that_the_site_offers_run(project):
    def counts(model, selector):
        page = BeautifulSoup(project.read(f"target/site/models/{model}.html"), "html.parser")
        return sorted(len(project.rows(query.text)) for query in page.select(selector))

    letter = rule("column_values_to_match_regex", column="s", regex="^[a-z]$")
    above_least = rule("rows_to_satisfy", condition="n > (select min(n) from {batch})")
    project.model("ods_blocked", ROWS, unique("id"), between("n", 0), letter, above_least, materialized="incremental")
    set_aside = between("n", 0, mostly=0.1, meta={"quarantine": True})
    project.model("ods_published", ROWS, set_aside, between("id", 2, severity="warning"))
    project.build(passes=False)
    assert project.layergate("docs").returncode == 0
    assert counts("ods_blocked", ".query pre") == [1, 1, 2, 2]
    assert counts("ods_published", ".query pre, #quarantine ~ .copyable > code, #compiled pre") == [1, 2, 3]
