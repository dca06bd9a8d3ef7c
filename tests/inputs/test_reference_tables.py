"""Inventory, eligibility and events."""

import pandas as pd
import pytest

import shipcast
from conftest import LOOKUPS
from shipcast.dates import to_epoch_day
from shipcast.inputs.calendar import Event
from shipcast.training.stored_keys import migrate_keys
from small_network import FCS, ZIPS, day, inventory, order_log, receipts

SNAPSHOT = pd.concat([inventory(0, sku, EWR=10 + index) for index, sku in enumerate("ABC")])
PALLETS = pd.concat([inventory(0, "P", EWR=48)] * 10)


@pytest.fixture
def read_on_hand(create_inputs):
    def read(table):
        inputs = create_inputs(inventory=table, **LOOKUPS)
        return inputs.stock.inventory.rows.toPandas().groupby("sku").units.sum().to_dict(), " ".join(inputs.warnings)

    return read


def test_negative_stock_is_no_stock(read_on_hand):
    on_hand, warnings = read_on_hand(SNAPSHOT.assign(on_hand=["-3", "5-", "7"]))
    assert on_hand == {"A": 0, "B": 0, "C": 7}
    assert "negative on_hand in 2 rows" in warnings


@pytest.mark.parametrize(
    ("tables", "pallet_units", "message"),
    [
        ([SNAPSHOT, PALLETS], {"P": 480}, "9 are added up"),
        ([SNAPSHOT, PALLETS[:2], PALLETS[:1].assign(on_hand=4)], {"P": 100}, "1 are added up"),
        ([SNAPSHOT, PALLETS] * 2, {"P": 480}, "13 are left out"),
        ([SNAPSHOT] * 3, {}, "6 are left out"),
        ([SNAPSHOT, SNAPSHOT[:1]], {}, "1 are left out"),
    ],
)
def test_equal_rows_add_up_as_pallets_but_not_as_repeated_exports(read_on_hand, tables, pallet_units, message):
    on_hand, warnings = read_on_hand(pd.concat(tables))
    assert on_hand == {"A": 10, "B": 11, "C": 12} | pallet_units
    assert message in warnings


def test_pallets_add_up_when_every_sku_has_several(read_on_hand):
    pallets = pd.concat([SNAPSHOT[:1]] * 4 + [SNAPSHOT[1:2]] * 6 + [SNAPSHOT[2:]] * 5)
    assert read_on_hand(pallets)[0] == {"A": 40, "B": 66, "C": 60}


def test_rows_that_differ_in_an_unused_column_add_up(read_on_hand):
    assert read_on_hand(PALLETS[:2].assign(bin=["1", "2"])) == ({"P": 96}, "")


def test_receipt_without_a_date_does_not_stop_the_run(create_inputs):
    planned = pd.concat([receipts(3, EWR=5), receipts(3, EWR=9).assign(date="9999-12-31")])
    stock = create_inputs(inventory=SNAPSHOT, receipts=planned, **LOOKUPS).stock
    assert stock.receipts.dates.day.tolist() == [to_epoch_day(day(3))]


@pytest.mark.parametrize(
    ("rule", "lookups", "message"),
    [
        ({"category": "Book"}, LOOKUPS, r"category Book \(did you mean 'BOOKS'\?\)"),
        ({"category": "Books"}, {"fcs": FCS, "zips": ZIPS}, "category Books, which is not in items or orders"),
        ({"ship_option": "Aire"}, LOOKUPS, r"ship_option Aire \(did you mean 'AIR'\?\)"),
        ({"region": "North"}, LOOKUPS, "region North"),
    ],
)
def test_rule_with_unknown_value_is_refused(create_inputs, rule, lookups, message):
    rules = pd.DataFrame([{"fc": "EWR", "allowed": False} | rule])
    with pytest.raises(shipcast.InputError, match=message):
        create_inputs(eligibility=rules, orders=order_log(100), **lookups).validate_rules()


def test_events_are_read_from_a_file(create_inputs, tmp_path):
    (tmp_path / "events.csv").write_text(
        "Name;From;To;Factor\nSale;02.03.2026;04.03.2026;2,5\nSale;25.03.2026;25.03.2026;\n"
    )
    start_day = to_epoch_day(day(0))
    expected = [Event("Sale", start_day, start_day + 2, 2.5), Event("Sale", start_day + 23, start_day + 23)]
    assert create_inputs(events=str(tmp_path / "events.csv")).events == expected


def test_stored_keys_take_todays_form_and_stay_distinct():
    assert migrate_keys(["007", "NEXT\u00a0DAY", "01", "1", "EWR"]) == ["7", "NEXT DAY", "01", "1", "EWR"]
