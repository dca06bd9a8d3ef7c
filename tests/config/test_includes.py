from datetime import date

import pytest

import shipcast

PEAK = {"scale_demand": {"factor": 1.3}}


def load_scenarios(scenarios):
    return shipcast.load_config({"warehouse": "unused", "scenarios": scenarios}).scenarios


def list_dates(first_dates, second_dates):
    scenarios = {"peak": PEAK, "a": {"include": "peak"} | first_dates, "b": {"include": "peak"} | second_dates}
    both = load_scenarios(scenarios | {"both": {"include": ["a", "b"]}})["both"]
    return [(change.start, change.end) for change in both.scale_demand]


def in_march(first_day, last_day):
    return {"from": date(2026, 3, first_day), "to": date(2026, 3, last_day)}


def test_change_included_through_two_paths_applies_once():
    assert list_dates({}, {}) == [(None, None)]


def test_copies_with_overlapping_dates_merge():
    assert list_dates(in_march(1, 10), in_march(5, 20)) == [(date(2026, 3, 1), date(2026, 3, 20))]


def test_copies_with_disjoint_dates_both_apply():
    assert list_dates(in_march(1, 2), in_march(5, 6)) == [
        tuple(in_march(1, 2).values()),
        tuple(in_march(5, 6).values()),
    ]


def test_equal_changes_of_different_scenarios_both_apply():
    assert len(load_scenarios({"a": PEAK, "b": PEAK | {"include": "a"}})["b"].scale_demand) == 2


def test_including_all_earlier_scenarios_lists_each_change_once():
    scenarios = {
        f"s{index}": {"close": f"FC{index}", "include": [f"s{i}" for i in range(index)]} for index in range(40)
    }
    assert [closure.fc for closure in load_scenarios(scenarios)["s39"].close] == [f"FC{index}" for index in range(40)]


@pytest.mark.parametrize(("included", "message"), [("a", "includes itself"), ("c", "is not a scenario")])
def test_bad_include_is_refused(included, message):
    with pytest.raises(shipcast.ConfigError, match=message):
        load_scenarios({"a": {"include": "b"}, "b": {"include": included}})
