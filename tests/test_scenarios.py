import pandas as pd
import pytest

import shipcast
from conftest import LOOKUPS
from small_network import FCS, day, inventory, order_log, orders, random_orders, receipts

COMPLETE = {"receipts_complete": True}
BOS = {"fc": "BOS", "lat": 42.36, "lon": -71.06}


def test_closures_hand_on_or_strand_their_stock(forecast):
    scenarios = {
        "empty": {},
        "for_good": {"close": ["ewr"]},
        "named": {"close": [{"fc": "EWR", "from": day(1), "stock_to": "LAX"}]},
        "stranded": {"close": ["EWR"], "closed_stock": "stranded"},
        "outage": {"close": ["EWR"], "from": day(1), "to": day(2)},
    }
    future = pd.concat([*(orders(10, on) for on in range(5)), orders(5, on=4, sku="FUEL")])
    stock = pd.concat([inventory(EWR=30), inventory(sku="FUEL", EWR=5)])
    tables = forecast(scenarios, settings=COMPLETE, future_orders=future, inventory=stock, receipts=receipts(2, EWR=10))
    pd.testing.assert_frame_equal(tables.units("empty"), tables.units())
    moved = tables.stock_changes("for_good")
    assert moved["moved out", "EWR"] == 45
    # No other FC stocks either SKU, so each goes whole to one, and of those only LAX may take the hazmat.
    assert sorted(units for (change, _), units in moved.items() if change == "moved in") in ([5, 40], [45])
    assert moved["moved in", "LAX"] in (5, 45)
    assert tables.units("for_good").to_numpy().sum() == pytest.approx(45)
    assert tables.units("for_good").EWR.sum() == 0
    assert tables.units("named").sum()[["EWR", "LAX"]].tolist() == pytest.approx([10, 35])
    assert tables.stock_changes("stranded") == {("stranded", "EWR"): 45}
    assert tables.unfulfilled("stranded") == pytest.approx({"out of stock": 55})
    assert tables.units("outage").EWR.tolist() == pytest.approx([10, 0, 0, 10, 15])


def test_a_new_fc_copies_takes_or_brings_its_stock(forecast, tmp_path):
    pd.concat([inventory(-1, EWR=20), inventory(1, BOS=7)]).to_csv(tmp_path / "own.csv", index=False)
    scenarios = {
        "copy": {"open": [BOS | {"stock_like": "EWR"}]},
        "take": {"open": [BOS | {"stock_from": ["EWR"], "stock_share": 0.25, "from": day(1)}]},
        "own": {"open": [BOS], "inventory": tmp_path / "own.csv"},
    }
    future = pd.concat([orders(4), orders(100, on=1), orders(100, on=2)])
    tables = forecast(
        scenarios, settings=COMPLETE, future_orders=future, inventory=inventory(EWR=20), receipts=receipts(2, EWR=8)
    )
    assert "BOS" not in tables.units()
    assert tables.units("copy").sum()[["EWR", "BOS"]].tolist() == pytest.approx([28, 28])
    assert tables.stock_changes("copy") == {("copied", "BOS"): 28}
    assert tables.units("take").BOS.tolist() == pytest.approx([0, 4, 2])
    assert tables.units("take").to_numpy().sum() == pytest.approx(28)
    assert tables.units("own").sum()[["EWR", "BOS"]].tolist() == pytest.approx([28, 7])


def test_changes_to_lines_equal_the_same_changes_made_by_hand(forecast):
    future = random_orders(300).assign(units=1)
    west, late = future.zip.str.startswith("9"), future.order_time.dt.date >= day(5)
    scenarios = {
        "west": {"scale_demand": {"region": "west", "factor": 3, "from": day(5)}},
        "sku": {"scale_demand": [{"sku": "a", "factor": 0}, {"category": "toys", "ship_option": "Air", "factor": 2}]},
        "air": {"move_orders": {"ship_option": "Ground", "to_ship_option": "Air", "share": 0.25}},
        "blocked": {"block": {"fc": "LAX", "region": "West"}},
        "both": {"include": ["west", "blocked"]},
    }
    tables = forecast(scenarios, ("lane_flow", "order_scores"), future_orders=future)
    tripled = forecast(future_orders=pd.concat([future, *[future[west & late]] * 2])).units()
    all_air = forecast(future_orders=future.assign(ship_option="Air")).units()
    pd.testing.assert_frame_equal(tables.units("west"), tripled, atol=1e-4)
    pd.testing.assert_frame_equal(tables.units("air"), 0.75 * tables.units() + 0.25 * all_air, atol=1e-4)
    doubled = (future.sku == "C") & (future.ship_option == "Air")
    assert tables.units("sku").to_numpy().sum() == pytest.approx((future.sku != "A").sum() + doubled.sum())
    lanes = tables["lane_flow"]
    assert set(lanes[(lanes.fc == "LAX") & lanes.zip3.str.startswith("9")].scenario) == {"base", "west", "sku", "air"}
    assert tables.units("both").to_numpy().sum() == pytest.approx(tripled.to_numpy().sum())
    scores = tables["order_scores"]
    assert not scores.duplicated(["scenario", "order_id", "line_id", "fc"]).any()
    assert scores.groupby(["scenario", "order_id"]).probability.sum().sub(1).abs().max() < 1e-6


def test_check_names_every_faulty_scenario_and_writes_nothing(spark, tmp_path):
    faults = {
        "names the FC EWX \\(did you mean 'EWR'": {"close": ["EWX"]},
        "names the FC Reno": {"open": [BOS | {"stock_like": "Reno"}]},
        "opens BOS with no stock": {"open": [BOS]},
        "opens LAX, which exists": {"open": [{"fc": "LAX", "zip": "98101"}]},
        "names the region WSET": {"scale_demand": {"region": "Wset", "factor": 2}},
        "names the sku Z": {"block": {"fc": "EWR", "sku": "Z"}},
        "scales the capacity of CMH, which has none": {"capacity": {"fc": "CMH", "factor": 0.5}},
    }
    config = {
        "warehouse": tmp_path / "warehouse",
        "scenarios": {f"s{at}": one for at, one in enumerate(faults.values())},
    }
    stock = pd.concat(inventory(-40, sku, **dict.fromkeys(FCS.fc, 999)) for sku in ("A", "B", "C", "FUEL"))
    with pytest.raises(shipcast.ShipcastError, match="(?s)" + ".*".join(faults)):
        shipcast.check(config, orders=order_log(200), future_orders=orders(1), inventory=stock, **LOOKUPS)
    assert not (tmp_path / "warehouse").exists()


def test_hazmat_stock_goes_only_to_fcs_that_may_ship_it_even_before_its_first_order(forecast):
    stock = pd.concat([inventory(sku="fuel", EWR=7), inventory(LAX=1)])
    tables = forecast({"shut": {"close": "EWR"}}, settings=COMPLETE, future_orders=orders(1), inventory=stock)
    assert tables.stock_changes("shut") == {("moved in", "LAX"): 7, ("moved out", "EWR"): 7}


def test_closure_sends_stock_to_fcs_that_already_stock_the_sku(forecast):
    stock = inventory(EWR=30, LAX=1)
    tables = forecast({"closed": {"close": "EWR"}}, settings=COMPLETE, future_orders=orders(1), inventory=stock)
    assert tables.stock_changes("closed") == {("moved in", "LAX"): 30, ("moved out", "EWR"): 30}


def test_new_fc_follows_the_networks_days_off(forecast):
    holiday = pd.DataFrame({"date": day(1), "fc": FCS.fc, "units": 0})
    future = pd.concat(orders(10, on) for on in range(3))
    tables = forecast({"opened": {"open": [BOS]}}, future_orders=future, capacity=holiday)
    assert (tables.units("opened").BOS > 0).tolist() == [True, False, True]


def test_explain_checks_filters_against_all_orders(warehouse):
    scenario = {"scale_demand": {"ship_option": "Ground", "factor": 2}, "block": {"fc": "EWR", "ship_option": "Air"}}
    config = {"warehouse": warehouse, "scenarios": {"peak": scenario}}
    result = shipcast.explain(
        config, zip="10001", sku="A", ship_option="Air", scenario="peak", future_orders=orders(3), **LOOKUPS
    )
    assert result.explanation.toPandas().set_index("fc").ruled_out.dropna().to_dict() == {
        "EWR": "blocked by the scenario"
    }
