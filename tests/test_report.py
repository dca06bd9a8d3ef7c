"""The report in a browser, the spreadsheet, and `explain`."""

import shutil
import zipfile

import fastexcel
import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from playwright.sync_api import sync_playwright

import shipcast
from conftest import LOOKUPS
from plain_reference import compute_probabilities
from planned_warehouse import INPUTS, RENAMED
from shipcast.reporting.contents import Contents
from shipcast.reporting.page import page
from shipcast.schema.outputs import OUTPUTS
from small_network import day, inventory, orders

pytestmark = pytest.mark.xdist_group("planned")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, path):
    """Offline. It must fetch nothing, run nothing, draw every picture, and fit the window."""
    tab, events = browser.new_page(offline=True, viewport={"width": 1100, "height": 900}), []
    tab.on("request", lambda request: request.url.startswith(("file:", "data:")) or events.append(request.url))
    tab.on("dialog", lambda dialog: events.append(dialog.message) or dialog.dismiss())
    tab.goto(path.as_uri())
    tab.screenshot(path=path.with_suffix(".png"))
    assert events == []
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 1100
    assert tab.locator("script").count() == 0
    return tab


def test_the_report_opens_with_the_tables_own_numbers_and_names_stay_text(planned, browser, tmp_path):
    shipcast.report(planned, out=tmp_path, **INPUTS)
    tab = opened(browser, tmp_path / "report.html")
    drain = DeltaTable(planned["warehouse"] / "node_drain").to_pandas()
    base = drain[drain.scenario == "base"]
    answers = dict(zip(*(tab.locator(f"#answer {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    first = base.query("utilization > 0.9").date.min()
    assert f"ships {base.expected_units.sum():,.0f} units" in answers["base"]
    assert f"1 FC passes 90% of capacity: {RENAMED['LAX']} (from {first.day} {first:%b %Y})" in answers["base"]
    shut = drain[(drain.scenario == "shut") & (drain.fc == "EWR") & (drain.date >= day(-7))].index
    given_up = base[(base.fc == "EWR") & (base.date >= day(-7))].expected_units.sum() - drain.expected_units[shut].sum()
    assert f"EWR gives up {given_up:,.0f} units" in answers["shut"]
    assert RENAMED["CMH"] in answers["shut"] and RENAMED["Mdw"] in answers["shut"]
    assert "no eligible fc" in answers["dry"]
    assert f"{base.expected_shipping_cost.sum():,.0f}" in tab.locator("table").first.inner_text()
    titles = set(tab.locator("h3").all_inner_texts())
    assert titles >= {"Where the volume of EWR goes", "FCs and the areas that they serve", "Punctuality against profit"}
    assert all(
        text in tab.inner_text("body") for text in ("day of shipment", "units is below 1", "lambda=30", "March: base")
    )


def test_a_report_of_300_fcs_180_days_and_10_scenarios_stays_small(browser, tmp_path):
    random, names = np.random.default_rng(0), ["base", *(f"what-if {number}" for number in range(10))]
    fcs, areas = [f"FC{number:03}" for number in range(300)], [f"{number:03}" for number in range(900)]

    def rows(**levels):
        return pd.MultiIndex.from_product([names, *levels.values()], names=["scenario", *levels]).to_frame(index=False)

    def points(index):
        return pd.DataFrame(
            {"lat": random.uniform(26, 48, len(index)), "lon": random.uniform(-123, -70, len(index))}, index
        )

    drain = rows(date=pd.date_range(day(0), periods=180), fc=fcs).assign(daily_capacity=1000.0, spilled_units=1.0)
    drain["expected_units"] = random.uniform(300, 1000, len(drain))
    drain = drain.eval(
        "units_p10 = 0.9 * expected_units \n units_p90 = 1.1 * expected_units \n utilization = expected_units / 1000"
    )
    drain = drain.assign(week=drain.date - pd.to_timedelta(drain.date.dt.weekday, "D"), dated_by="order")
    network = drain.groupby(["scenario", "date"], as_index=False)[["expected_units", "units_p10", "units_p90"]].sum()
    network = network.assign(**dict.fromkeys(set(OUTPUTS["network_drain"].names) - set(network), 1.0))
    empty = {
        name: pd.DataFrame(columns=OUTPUTS[name].names, dtype=float)
        for name in ("metrics", "backtest", "plan_accuracy")
    }
    empty["plan_accuracy"] = empty["plan_accuracy"].astype({"plan": object, "scenario": object})
    empty["unfulfilled"] = rows(reason=["no capacity"]).assign(expected_units=180.0)
    lanes = rows(zip3=areas).assign(fc=random.choice(fcs, 9900), units=random.random(9900), unit_km=200.0, near=0.1)
    places = {"area_points": points(areas), "fc_points": pd.concat(dict.fromkeys(names, points(fcs)))}
    rejected = pd.DataFrame(columns=["input", "reason", "rows"])
    contents = Contents(
        names, pd.Timestamp(0, tz="UTC"), 1, [], [], drain, network, **empty, areas=lanes, rejected=rejected, **places
    )
    (path := tmp_path / "report.html").write_text(page(contents, "A simulated network"), encoding="utf-8")
    assert path.stat().st_size < 10e6
    tab = opened(browser, path)
    assert tab.locator("img").count() == 43
    assert "dated by the day of the order" in tab.inner_text("body")


def test_the_spreadsheet_has_a_sheet_a_table_and_no_formula(planned, tmp_path):
    shipcast.export(planned, out=(path := tmp_path / "plan.xlsx"))
    book = fastexcel.read_excel(path)
    assert {"node_drain", "node_drain_weekly", "unfulfilled", "lane_flow", "plan_accuracy"} < set(book.sheet_names)
    ours, theirs = (
        book.load_sheet("node_drain").to_pandas(),
        DeltaTable(planned["warehouse"] / "node_drain").to_pandas(),
    )
    assert ours.groupby("fc").expected_units.sum().to_dict() == pytest.approx(
        theirs.groupby("fc").expected_units.sum().to_dict()
    )
    assert ours.date.min().date() == day(-14)
    with zipfile.ZipFile(path) as archive:
        assert not any(b"<f>" in (xml := archive.read(name)) or b"<f " in xml for name in archive.namelist())


def test_explain_gives_each_candidates_chance_and_each_other_fcs_reason(trained, model):
    rules = pd.DataFrame({"fc": ["Mdw"], "allowed": False, "category": "books"})
    stock = pd.concat([inventory(0, "A", EWR=5, CMH=1, Mdw=5, LAX=5), inventory(0, "FUEL", EWR=5, CMH=5, LAX=5)])
    config = {
        "warehouse": trained.run.config.warehouse.files,
        "scenarios": {"shut": {"close": "EWR", "closed_stock": "stranded"}},
    }
    inputs, order = LOOKUPS | {"inventory": stock, "eligibility": rules}, next(orders(1, units=2).itertuples())
    rows = (
        shipcast.explain(config, order.order_id, future_orders=orders(2, units=2), **inputs)
        .explanation.toPandas()
        .set_index("fc")
    )
    assert rows.probability[rows.ruled_out.isna()].to_dict() == pytest.approx(
        compute_probabilities(model, order, ["EWR", "LAX"]), abs=1e-4
    )
    assert rows.ruled_out.dropna().to_dict() == {"CMH": "does not hold enough", "Mdw": "barred by an eligibility rule"}
    said = shipcast.explain(config, zip="10001", sku="fuel", ship_option="Air", scenario="shut", **inputs).summary
    assert "Ruled out, not open: EWR" in said and "Ruled out, may not ship hazmat: CMH, Mdw" in said
