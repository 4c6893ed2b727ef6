"""Which days count as deleting most of a table."""

from dataclasses import replace

import pytest

from layergate.partitions.handover import MASS_DELETE, MassDelete
from layergate.partitions.mass_deletes import applied_days, mass_deletes
from layergate.partitions.planner import DayInputs, Fingerprints
from layergate.partitions.state import Basis, Partition, State
from partitions.feeds import D1, D2, D3


def found(*tallies, untouched=0, judged=(D1, D2, D3), waivers=None):
    helpers = {"untouched": lambda: untouched, "tallies_of_keys_before": lambda day: tallies}
    return list(mass_deletes(tallies, set(judged), waivers or {}, **helpers))


@pytest.mark.parametrize(
    ("keys", "lost", "untouched", "blocks"),
    [
        pytest.param(20, 11, 0, True, id="over half of 20"),
        pytest.param(20, 10, 0, False, id="half"),
        pytest.param(19, 19, 0, False, id="all of 19"),
        pytest.param(11, 11, 9, True, id="the keys that the day does not mention count"),
        pytest.param(30, 30, 30, False, id="all that the day mentions, and half of the table"),
    ],
)
def test_the_threshold(keys, lost, untouched, blocks):
    expected = [MassDelete(D2, lost, keys + untouched)] if blocks else []
    assert found((D1, keys, 0), (D2, -lost, lost), untouched=untouched) == expected


def test_new_keys_do_not_make_up_for_the_lost_ones():
    tallies = [(D1, 50, 0), (D2, 0, 50)]
    helpers = {"untouched": lambda: 0, "tallies_of_keys_before": lambda day: [(D1, 50, 0), (D2, -50, 50)]}
    assert list(mass_deletes(tallies, {D2}, {}, **helpers)) == [MassDelete(D2, 50, 50)]


def test_a_waived_day_keeps_its_deletes_though_the_keys_come_back():
    story = [(D1, 50, 0), (D2, -50, 50), (D3, 25, 0)]
    assert found(*story) == [MassDelete(D2, 50, 50, until=D3)]
    assert found(*story, waivers={D2: "Closed"}) == [MassDelete(D2, 50, 50, "Closed")]
    assert found(*story, judged=[D3]) == []


def test_a_day_is_exempt_while_it_is_as_it_was_applied():
    was = Partition(inputs={"buffer": "a"})
    state = State({D1: was, D2: was, D3: replace(was, refused=(MASS_DELETE,))})
    days = {day: DayInputs({"buffer": checksum}) for day, checksum in ((D1, "a"), (D2, "b"), (D3, "a"))}
    assert applied_days(state, Fingerprints(Basis(sql="changed"), days)) == {D1}
