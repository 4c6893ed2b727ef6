"""Values that a later file brings, and that the declared columns could take for something else."""

import json

from landing.helpers import as_declared, loaded, put
from layergate.landing.fields import Field
from layergate.project.files import ColumnReading


def test_a_local_time_that_the_clocks_skip_blocks_and_one_that_they_repeat_loads(tmp_path):
    assert "skip this time" in as_declared(tmp_path, "at\n2024-03-31 02:30:00\n", {"at": "timestamptz"})
    files, spec = put(tmp_path, "at\n2024-03-31 03:30:00\n2024-10-27 02:30:00\n", "f.csv")
    found = loaded(files, spec, [Field("at", "timestamptz")], "timezone('Europe/Oslo', \"at\")::varchar")
    assert found == [("2024-03-31 03:30:00",), ("2024-10-27 02:30:00",)]


def test_a_nested_member_is_found_in_any_letter_case(tmp_path):
    lines = [{"id": 1, "home": {"zip": "007"}}, {"id": 2, "home": {"Zip": "008"}}, {"id": 3, "HOME": {"ZIP": "009"}}]
    fields = [Field("id", "integer"), Field("zip", "varchar", ColumnReading(json_path=["home", "zip"]))]
    files, spec = put(tmp_path, "".join(json.dumps(line) + "\n" for line in lines), "f.jsonl")
    assert loaded(files, spec, fields) == [(1, "007"), (2, "008"), (3, "009")]
