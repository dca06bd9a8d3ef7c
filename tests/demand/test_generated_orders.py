"""Generated orders add up to their targets, in whole baskets with the log's mix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shipcast
from conftest import LOOKUPS
from shipcast.dates import to_date
from shipcast.demand import generation_plan
from shipcast.demand.future_demand import build_demand_forecast
from shipcast.demand.order_generation import GenerationJob, Stratum, draw_lines
from shipcast.inputs import rows
from small_network import START, day, inventory, order_log


@pytest.fixture
def generate(create_inputs):
    def generate_lines(settings=None, **tables):
        inputs = create_inputs({"forecast": settings or {}}, **LOOKUPS | {"orders": order_log()} | tables)
        lines = build_demand_forecast(inputs).orders.lines.toPandas()
        return lines.assign(date=lines.day.map(to_date)).sort_values(["order_id", "line_id"], ignore_index=True)

    return generate_lines


@given(
    seed=st.integers(0, 2**32),
    order_count=st.integers(1, 30),
    quotas=st.lists(st.integers(0, 200), min_size=4, max_size=4).filter(any),
)
def test_draw_meets_each_quota_and_each_day_exactly(seed, order_count, quotas):
    random = np.random.default_rng(seed)
    order_indexes = np.repeat(np.arange(order_count), random.integers(1, 5, order_count))
    line_count = len(order_indexes)
    stratum = Stratum(
        np.arange(line_count), order_indexes, random.integers(0, 3, line_count), random.integers(1, 9, line_count)
    )
    daily_units = random.multinomial(sum(quotas), [0.5, 0, 0.2, 0.3])
    drawn = draw_lines(stratum, GenerationJob(0, daily_units, np.arange(4), np.array(quotas), random.uniform()))
    groups = np.where(drawn.substitute_groups >= 0, drawn.substitute_groups, stratum.group_indexes[drawn.line_indexes])
    assert np.bincount(groups, drawn.units, 4).tolist() == quotas
    assert np.bincount(drawn.days, drawn.units, 4).tolist() == daily_units.tolist()


def test_orders_keep_the_joint_mix(generate):
    log = order_log()
    log.loc[log.sku == "C", ["ship_option", "zip"]] = ["Air", "98101"]
    lines = generate({"days": 70}, orders=log)
    assert lines.order_id.is_unique
    assert (lines.date.min(), lines.date.max()) == (day(0), day(69))
    assert lines.units.sum() == pytest.approx(2 * log.units.sum(), rel=0.03)
    assert lines[lines.sku == "C"][["ship_option", "location_index"]].nunique().tolist() == [1, 1]
    actual, expected = (table.value_counts(["sku", "units"], normalize=True) for table in (lines, log))
    assert (actual - expected).abs().max() < 0.01


def test_orders_do_not_depend_on_partitioning(generate, spark, monkeypatch):
    log = order_log().astype({"order_time": str})
    expected = generate({"days": 21}, orders=log)
    monkeypatch.setattr(rows, "MAX_LOCAL_ROWS", 100)
    actual = generate({"days": 21}, orders=spark.createDataFrame(log[::-1]).repartition(5))
    pd.testing.assert_frame_equal(actual, expected)


def test_seed_changes_the_orders(generate):
    assert not generate({"days": 7}).sku.head(50).equals(generate({"days": 7, "seed": 1}).sku.head(50))


@pytest.mark.parametrize("max_job_units", [700, 10**6])
def test_orders_add_up_to_weekly_demand_by_category(generate, monkeypatch, max_job_units):
    monkeypatch.setattr(generation_plan, "MAX_JOB_UNITS", max_job_units)
    demand = pd.DataFrame(
        {"week": [day(0), day(0), day(7)], "category": ["Books", "toys", "toys"], "units": [9000, 33, 70]}
    )
    lines = generate(demand=demand)
    units = lines.groupby([lines.date >= day(7), lines.sku.replace({"A": "B"})]).units.sum()
    assert units.to_dict() == {(False, "B"): 9000, (False, "C"): 33, (True, "C"): 70}
    assert lines.date.nunique() == 14


def test_demand_may_name_new_skus_and_regions(generate):
    lines = generate(
        demand=pd.DataFrame({"date": day(3), "sku": ["a", "New"], "region": ["West", "East"], "units": [40, 25]})
    )
    assert lines.groupby("sku").units.sum().to_dict() == {"A": 40, "NEW": 25}
    assert lines.groupby("sku").location_index.agg(set).to_dict() == {"A": {4, 5}, "NEW": {0, 1}}


@pytest.mark.parametrize(
    ("demand", "message"),
    [
        ({"date": [day(0)], "category": "boks", "units": 5}, r"category BOKS \(did you mean 'BOOKS'\?\)"),
        ({"date": [day(0), day(7), day(14)], "units": 500}, "one date a week"),
        ({"date": [day(0)], "units": 1e12}, "generated units is more than the limit"),
    ],
)
def test_implausible_demand_is_refused(generate, demand, message):
    with pytest.raises(shipcast.InputError, match=message):
        generate(demand=pd.DataFrame(demand))


def test_demand_by_category_reweights_whole_baskets(generate):
    """Half of the orders are a book, and half a book and a toy. 1,000 books and 800 toys need 800 of the latter."""
    books = order_log(2000).assign(sku="A", units=1)
    log = pd.concat([books, books[::2].assign(sku="C")])
    lines = generate(
        orders=log, demand=pd.DataFrame({"week": day(0), "category": ["books", "toys"], "units": [1000, 800]})
    )
    baskets = lines.sort_values("sku").groupby("order_id").sku.sum().value_counts()
    assert baskets["AC"] == pytest.approx(800, abs=25)
    assert baskets["A"] == pytest.approx(200, abs=25)


def create_daily_log(first_date, last_date, count_lines):
    """Return a log of one-unit lines. `count_lines` maps the dates to their numbers of lines."""
    dates = pd.date_range(first_date, last_date)
    times = dates.repeat(count_lines(dates)) + pd.Timedelta(hours=12)
    return pd.DataFrame({"order_id": range(len(times)), "order_time": times, "zip": "10001", "fc": "EWR"})


@pytest.mark.parametrize(
    ("demand", "expected_units"),
    [({"week": ["2026-W48"], "units": 1800}, 600), ({"month": ["2026-11"], "units": 6400}, 600)],
)
def test_totals_are_spread_with_last_years_black_friday(generate, demand, expected_units):
    log = create_daily_log("2025-09-01", "2026-10-31", lambda dates: np.where(dates == "2025-11-28", 180, 60))
    daily_units = generate(orders=log, demand=pd.DataFrame(demand)).groupby("date").units.sum()
    assert daily_units.sum() == demand["units"]
    assert daily_units[pd.Timestamp("2026-11-27").date()] == pytest.approx(expected_units, rel=0.1)


@pytest.fixture(scope="module")
def seasonal_log():
    """In March, a third of the lines are SEEDS, and half go by Air. NEW was launched last March. OLD was dropped."""
    log = create_daily_log("2024-12-01", day(-1), lambda dates: 100)
    random = np.random.default_rng(0)
    is_march = log.order_time.between("2025-03-01", "2025-04-01")
    skus = random.choice(["A", "B", "NEW", "OLD"], len(log))
    skus = np.where((skus == "NEW") & (log.order_time < "2025-03-01"), "A", skus)
    skus = np.where((skus == "OLD") & (log.order_time > "2025-08-01"), "B", skus)
    return log.assign(
        sku=np.where(is_march & (random.random(len(log)) < 1 / 3), "SEEDS", skus),
        ship_option=np.where(random.random(len(log)) < np.where(is_march, 0.5, 0.1), "Air", "Ground"),
    )


def test_mix_follows_last_years_season(generate, seasonal_log):
    lines = generate({"days": 70}, orders=seasonal_log)
    march = lines[lines.date.between(day(14), day(20))]
    may = lines[lines.date >= day(63)]
    # Last year's windows are three weeks wide, with 2,100 lines, so each share has a standard error of about 0.01.
    assert (march.sku == "SEEDS").mean() == pytest.approx(1 / 3, abs=0.04)
    assert (march.ship_option == "AIR").mean() == pytest.approx(0.5, abs=0.04)
    assert (may.sku == "SEEDS").mean() == 0
    assert (may.ship_option == "AIR").mean() == pytest.approx(0.1, abs=0.04)


def test_launched_and_dropped_skus_are_not_a_season(generate, seasonal_log):
    lines = generate({"start": day(63), "days": 14}, orders=seasonal_log)
    shares = lines.sku.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"A": 0.25, "B": 0.5, "NEW": 0.25}, abs=0.03)


def test_seasonal_sku_without_stock_does_not_return(generate, seasonal_log):
    assert "SEEDS" not in set(generate({"days": 21}, orders=seasonal_log, inventory=inventory(0, "A", EWR=9)).sku)


def test_promoted_sku_is_kept_out_of_the_mix(generate):
    log = create_daily_log(
        day(-42),
        day(-1),
        lambda dates: np.where(
            (dates >= START - pd.Timedelta(days=9)) & (dates < START - pd.Timedelta(days=6)), 250, 100
        ),
    )
    log["sku"] = np.where(log.groupby("order_time").cumcount() >= 100, "PROMOTED", "A")
    assert generate({"days": 14}, orders=log).groupby("sku").units.sum().to_dict() == {
        "A": pytest.approx(1400, rel=0.03)
    }
