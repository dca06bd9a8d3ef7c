import tomllib

import pandas as pd
import pytest

import shipcast
from shipcast.inputs.guessing.guesses import guess_input
from shipcast.inputs.guessing.profiles import ColumnProfile
from small_network import FCS, fcs_with, inventory, order_log


def test_a_folder_of_exports_gives_a_config_that_passes_check(spark, tmp_path):
    theirs = {
        "order_id": "Order No.",
        "order_time": "Order Date",
        "zip": "Ship-to Postal Code",
        "fc": "Warehouse",
        "units": "Qty",
    }
    order_log(200).rename(columns=theirs).assign(Status="ok").to_csv(tmp_path / "export 1.csv", index=False, sep=";")
    fcs = fcs_with(EWR=5).rename(columns={"fc": "Site Code", "zip": "Postcode", "daily_capacity": "Units per day"})
    fcs.to_excel(tmp_path / "Buildings.xlsx", index=False, startrow=2)
    (tmp_path / "notes.csv").write_text("who,what\nme,this\n")
    draft = shipcast.init([tmp_path], out=tmp_path / "shipcast.toml")
    config = tomllib.loads(draft.path.read_text())
    assert config["inputs"] == {"fcs": "Buildings.xlsx", "orders": "export 1.csv"}
    assert config["columns"] == {
        "orders": theirs,
        "fcs": {"fc": "Site Code", "zip": "Postcode", "daily_capacity": "Units per day"},
    }
    assert [("notes.csv" in point, "Status" in point) for point in draft.open_points] == [(True, False), (False, True)]
    assert shipcast.check(draft.path).counts["orders"] == 200
    with pytest.raises(shipcast.ConfigError, match="exists already"):
        shipcast.init([tmp_path], out=draft.path)


def test_what_cannot_be_guessed_is_listed_and_not_guessed(spark, tmp_path):
    stock = inventory(0, EWR=1).drop(columns="date").rename(columns={"on_hand": "Available"}).assign(Stock=1)
    stock.to_parquet(tmp_path / "x.parquet")
    draft = shipcast.init([f"inventory={tmp_path / 'x.parquet'}"], out=tmp_path / "shipcast.toml")
    assert tomllib.loads(draft.path.read_text())["columns"] == {"inventory": {}}
    assert "on_hand could be Available or Stock" in draft.summary and "no column looks like date" in draft.summary


def draft_config(directory):
    draft = shipcast.init([directory], out=directory / "shipcast.toml")
    return tomllib.loads(draft.path.read_text()), draft


def test_erp_names_are_recognized(spark, tmp_path):
    log = order_log(200)
    expected_orders = {
        "order_id": "SO Nbr",
        "order_time": "ORDER_DT",
        "zip": "ShipToZip",
        "fc": "Whse",
        "ship_time": "Ship Confirm Dt",
        "ship_option": "Ship Via",
        "sku": "Item Nbr",
        "units": "QTYORDERED",
    }
    expected_inventory = {"date": "As Of Dt", "sku": "Item Nbr", "fc": "Whse", "on_hand": "Qty On Hand"}
    log.assign(ship_time=log.order_time).rename(columns=expected_orders).to_csv(tmp_path / "SO_LINES.csv", index=False)
    inventory(0, EWR=1, LAX=2).rename(columns=expected_inventory).to_csv(tmp_path / "BALANCES.csv", index=False)
    fcs = FCS[["fc", "zip"]].set_axis(["Whse Cd", "Postal Cd"], axis=1).assign(**{"Whse Name": list("wxyz")})
    fcs.to_csv(tmp_path / "WAREHOUSE_MASTER.csv", index=False)
    config, _ = draft_config(tmp_path)
    assert config["inputs"] == {"orders": "SO_LINES.csv", "inventory": "BALANCES.csv", "fcs": "WAREHOUSE_MASTER.csv"}
    assert config["columns"] == {
        "orders": expected_orders,
        "inventory": expected_inventory,
        "fcs": {"fc": "Whse Cd", "zip": "Postal Cd"},
    }


def test_columns_with_meaningless_names_are_guessed_from_values(spark, tmp_path):
    log = order_log(400)[["order_id", "order_time", "zip", "fc", "sku", "units"]]
    log.set_axis([f"F{index}" for index in range(6)], axis=1).to_csv(tmp_path / "a.csv", index=False)
    FCS[["zip", "fc"]].set_axis(["G0", "G1"], axis=1).to_csv(tmp_path / "b.csv", index=False)
    stock = pd.concat(inventory(0, sku, EWR=7, LAX=9) for sku in "ABC")
    stock.set_axis(["H0", "H1", "H2", "H3"], axis=1).to_csv(tmp_path / "c.csv", index=False)
    config, draft = draft_config(tmp_path)
    assert config["columns"] == {
        "orders": {name: f"F{index}" for index, name in enumerate(log.columns)},
        "fcs": {"fc": "G1", "zip": "G0"},
        "inventory": {"date": "H0", "sku": "H1", "fc": "H2", "on_hand": "H3"},
    }
    assert "orders: zip is taken to be F2, from its values alone" in draft.summary


def test_marketplace_report_is_the_log_in_the_fcs_time_zone(spark, tmp_path):
    names = {
        "order_id": "amazon-order-id",
        "order_time": "purchase-date",
        "zip": "ship-postal-code",
        "fc": "fulfillment-center-id",
        "units": "quantity-shipped",
    }
    log = order_log(200)
    log["order_time"] = log.order_time.dt.strftime("%Y-%m-%dT%H:%M:%S+00:00")
    log.rename(columns=names).to_csv(tmp_path / "report.txt", sep="\t", index=False)
    FCS.to_csv(tmp_path / "fcs.csv", index=False)
    config, _ = draft_config(tmp_path)
    assert (config["inputs"]["orders"], config["columns"]["orders"]) == ("report.txt", names)
    assert config["timezone"] == "America/Chicago"


@pytest.mark.parametrize(
    ("file", "columns", "expected"),
    [
        ("shipments.csv", "order_id order_time zip fc sku units", "orders"),
        ("a.csv", "order_id order_time mode days", "shipments"),
        ("inbound.csv", "date sku fc qty", "receipts"),
        ("b.csv", "date sku fc on_hand", "inventory"),
        ("c.csv", "zip latitude longitude", "zips"),
        ("future_orders.csv", "order_id order_time zip", "future_orders"),
        ("promotions.csv", "promotion start_date end_date", "events"),
    ],
)
def test_input_is_guessed_from_names(file, columns, expected):
    profiles = [ColumnProfile(name, pd.Series([], dtype=object)) for name in columns.split()]
    assert guess_input(file, profiles)[0].declaration.name == expected
