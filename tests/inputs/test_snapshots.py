"""Which inventory rows a forecast starts from."""

import pandas as pd
import pytest

from shipcast import InputError
from small_network import FCS, day, inventory, orders, receipts

COMPLETE = {"receipts_complete": True}


def create_export(on, fcs):
    """Ten units of A, and of twenty other SKUs, at each FC."""
    return pd.concat(inventory(on, sku, **dict.fromkeys(fcs, 10)) for sku in ["A", *map(str, range(20))])


def test_fc_with_late_export_starts_from_its_own_snapshot(forecast):
    stock = pd.concat([create_export(-1, FCS.fc), create_export(0, ["EWR", "CMH", "Mdw"])])
    tables = forecast(settings=COMPLETE, future_orders=orders(100), inventory=stock)
    assert tables.units().loc[0].tolist() == pytest.approx([10] * 4)
    assert "no row for LAX on 2026-03-02, so each starts from its own latest snapshot" in tables.notes


def test_fc_missing_for_over_a_week_starts_empty(forecast):
    stock = pd.concat([create_export(-9, FCS.fc), create_export(0, ["EWR", "CMH", "Mdw"])])
    tables = forecast(settings=COMPLETE, future_orders=orders(100), inventory=stock)
    assert tables.units().loc[0].to_dict() == pytest.approx({"EWR": 10, "CMH": 10, "Mdw": 10, "LAX": 0})
    assert "so each starts empty" in tables.notes


@pytest.mark.parametrize("stray_day", [0, 1])
def test_stray_later_row_empties_no_fc(forecast, stray_day):
    stock = pd.concat([create_export(-10, FCS.fc), inventory(stray_day, "B", EWR=1)])
    tables = forecast(settings=COMPLETE, future_orders=pd.concat([orders(1), orders(100, on=1)]), inventory=stock)
    assert tables.units().sum().tolist() == pytest.approx([10] * 4)
    assert "1 rows of inventory are ignored" in tables.notes


def test_opening_fcs_first_snapshot_empties_no_other_fc(forecast):
    tables = forecast(
        settings=COMPLETE,
        future_orders=pd.concat([orders(1), orders(100, on=1)]),
        inventory=pd.concat([create_export(0, ["EWR", "CMH", "Mdw"]), create_export(1, ["LAX"])]),
        fcs=FCS.assign(opens=[None, None, None, day(1)]),
    )
    assert tables.units().sum().tolist() == pytest.approx([10] * 4)


def test_fc_that_opens_without_stock_is_refused(forecast):
    inputs = {
        "future_orders": pd.concat([orders(1), orders(9, on=2, sku="B")]),
        "inventory": inventory(EWR=5),
        "fcs": FCS.assign(opens=[None, None, None, day(1)]),
    }
    with pytest.raises(InputError, match="fcs opens LAX on 2026-03-03, but neither inventory nor receipts"):
        forecast(**inputs)
    assert forecast(receipts=receipts(1, "B", LAX=9), **inputs).units().LAX.sum() == pytest.approx(9)
