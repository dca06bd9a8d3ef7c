"""From demand, stock and a model to each scenario's sums: the Spark side of scoring."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from shipcast.demand.future_demand import list_ordinary_days
from shipcast.engine.candidates import LineClassifier
from shipcast.engine.lanes import Labels
from shipcast.engine.novelty import NoveltyCounter
from shipcast.engine.rows import LINES, choose_bucket_count
from shipcast.engine.scenario import CompiledScenario
from shipcast.engine.scenario_state import RoutingRules
from shipcast.engine.shipping_calendar import ShippingCalendar
from shipcast.engine.task import PAIRS_PER_SLICE, PAIRS_PER_SLICE_WITHOUT_PRICES, SimulationTask
from shipcast.errors import InputError
from shipcast.forecast.brief import Brief
from shipcast.forecast.deliveries import Deliveries
from shipcast.forecast.intervals import SiteDrift
from shipcast.forecast.passes import ScenarioResult, run_passes
from shipcast.forecast.results import Meaning
from shipcast.forecast.shipping import build_shipping, compute_opening_backlog, reroute_backlog
from shipcast.forecast.staging import StagedData, stage_inputs
from shipcast.forecast.stock_events import RecentDemand, StockEvents, plan_stock_events
from shipcast.inputs.eligibility import build_eligibility_table
from shipcast.inputs.encoding import add_option_index
from shipcast.inputs.rows import DistributedRows, Rows
from shipcast.routing.features import Featurizer
from shipcast.scenarios.plan import Group, new_options
from shipcast.scenarios.transfer_weights import ModelTransferWeights
from shipcast.schema.keys import normalize_key
from shipcast_models.routing.export import export_weights

# What the scenarios of one pass may hold in a worker, and what each takes for a lane and for a stock position.
MAX_STATE_BYTES = 150_000_000
LANE_BYTES = 24
POSITION_BYTES = 21
RECENT_DAY_COUNT = 28


@dataclass(frozen=True)
class Scored:
    """One pass group's results, and what its site numbers stand for."""

    results: list[ScenarioResult]
    labels: Labels
    meaning: Meaning
    line_count: int


@dataclass(frozen=True)
class Engine:
    brief: Brief
    deliveries: Deliveries | None

    def score(self, group: Group) -> Iterator[Scored]:
        brief, vocabulary = self.brief, self.brief.vocabulary
        settings = brief.inputs.config.forecast
        featurizer = Featurizer(brief.model.card.encoder, vocabulary.locations, vocabulary.options, group.sites)
        shipping = build_shipping(brief.model.lags, settings, vocabulary.options, featurizer)
        events = self._plan_events(group)
        has_policy = any(scenario.mode_policy for scenario in group.scenarios.values())
        modes = self.deliveries.modes if self.deliveries and has_policy else None
        # Counted over `fcs` alone, so that adding a scenario does not change the others.
        cell_count = (group.stock.sku_count if group.stock else 0) * len(brief.inputs.fc_network.fcs)
        stock_row_count = events.first_row_count if events else 0
        bucket_count = settings.buckets or choose_bucket_count(brief.demand.line_count, stock_row_count, cell_count)
        staged = stage_inputs(brief, events, modes, len(group.sites), bucket_count)
        line_count = staged.lines.select(LINES).count_rows()
        task, meaning = self._build_task(group, featurizer, shipping, events, has_policy)
        scenarios = self._compile_scenarios(group, task, staged)

        labels = task.labels
        lane_count = len(labels.areas) * len(labels.options) * len(labels.fcs) if "lane_flow" in brief.tables else 0
        scenario_bytes = POSITION_BYTES * stock_row_count / bucket_count + LANE_BYTES * lane_count
        batch_count = math.ceil(len(scenarios) / max(1, MAX_STATE_BYTES // (1 + scenario_bytes)))
        for indexes in np.array_split(np.arange(len(scenarios)), batch_count):
            batch_task = replace(task, scenarios=tuple(scenarios[index] for index in indexes))
            results = run_passes(batch_task, staged, brief.inputs.warnings)
            for result in results:
                staged_units = result.totals.staged_units[: brief.demand.horizon.length]
                if not np.allclose(staged_units, brief.demand.units, rtol=1e-9):
                    raise InputError(
                        "The orders changed while they were being scored, so nothing was published: run again."
                    )
            yield Scored(results, labels, meaning, line_count)

    def _compile_scenarios(self, group: Group, task: SimulationTask, staged: StagedData) -> list[CompiledScenario]:
        brief, demand, calendar = self.brief, self.brief.demand, task.rules.calendar
        horizon = calendar.extend_horizon(demand.horizon) if calendar else demand.horizon
        lines: Rows
        if demand.all_orders:
            lines = demand.all_orders.rows.transform(partial(add_option_index, brief.vocabulary.options))
        else:
            schema = pa.schema({"location_index": pa.int32(), "option": pa.int16(), "units": pa.int32()})
            lines = DistributedRows.from_blocks(staged.lines.select(LINES), schema.empty_table())
        get_weights = ModelTransferWeights(task.rules.weights, task.line_encoder, lines)
        scenarios = group.worlds(brief.inputs, horizon, brief.vocabulary, get_weights)
        if calendar is None:
            return scenarios
        backlog = compute_opening_backlog(calendar, brief.log, demand, horizon, brief.inputs.warnings)
        overrides = brief.inputs.capacity.get_overrides(group.sites, horizon)
        scenarios = [
            replace(scenario, capacity=calendar.apply_days_off(scenario.capacity, horizon, overrides))
            for scenario in scenarios
        ]
        return [
            replace(scenario, opening_backlog=reroute_backlog(backlog, scenario, get_weights)) for scenario in scenarios
        ]

    def _plan_events(self, group: Group) -> StockEvents | None:
        if group.stock is None:
            return None
        inputs, log, demand = self.brief.inputs, self.brief.log, self.brief.demand
        recent_days = self._list_recent_days()
        coming_units = pd.Series(demand.units[::-1]).rolling(7, min_periods=1).mean().to_numpy()[::-1]
        recent_units = inputs.coverage.units[recent_days].mean() if len(recent_days) else demand.units[:14].mean()
        recent = RecentDemand(
            order_log=log if log and "sku" in log.available_columns else None,
            days=recent_days,
            ratios=coming_units / max(recent_units, 1e-9),
            matches_inventory=group.matches_log,
        )
        settings = inputs.config.forecast
        return plan_stock_events(group.stock, group.sites, recent, demand.horizon, settings, inputs.warnings)

    def _build_task(
        self,
        group: Group,
        featurizer: Featurizer,
        calendar: ShippingCalendar | None,
        events: StockEvents | None,
        has_policy: bool,
    ) -> tuple[SimulationTask, Meaning]:
        brief, deliveries, labels = self.brief, self.deliveries, self._labels(group.sites)
        model, horizon, options = brief.model, brief.demand.horizon, brief.vocabulary.options
        rates = deliveries.rates(options, labels.areas, group.sites.key, has_policy) if deliveries else None
        day_scores, has_conditions = model.compute_day_scores(
            brief.inputs.conditions, horizon.days, group.sites.key, featurizer.fcs
        )
        seen_skus = model.card.encoder.skus
        has_items = brief.inputs.catalogue.rows is not None
        has_feedback = brief.inputs.config.forecast.feedback
        weights = export_weights(model.router, featurizer.fcs)
        task = SimulationTask(
            rules=RoutingRules(weights, has_feedback, calendar, rates, labels.area_of_place),
            line_encoder=featurizer.line_encoder,
            novelty_counter=NoveltyCounter(np.array(seen_skus.hashes, np.int64), seen_skus.every, has_items),
            day_scores=day_scores,
            classifier=self._build_classifier(group.sites),
            labels=labels,
            horizon=horizon,
            stock_plan=events.plan if events else None,
            mode_options=pd.Index(options).get_indexer(deliveries.option_of_mode if deliveries else []),
            detail_tables=brief.tables,
            pairs_per_slice=PAIRS_PER_SLICE if has_feedback or calendar else PAIRS_PER_SLICE_WITHOUT_PRICES,
        )
        return task, Meaning(
            labels.fcs,
            SiteDrift.of(model.card, group.sites.key, has_conditions),
            has_feedback,
            dated_by="shipment" if calendar else "order",
            has_late=rates is not None,
            has_cost=bool(rates and deliveries and deliveries.model.outcomes.mean_cost),
        )

    def _build_classifier(self, fcs: pd.DataFrame) -> LineClassifier:
        vocabulary = self.brief.vocabulary
        eligibility = build_eligibility_table(self.brief.inputs.rules, fcs)
        region_codes, regions = pd.factorize(vocabulary.locations.region.fillna(""))
        names = {"category": vocabulary.categories, "ship_option": vocabulary.options, "region": regions}
        return LineClassifier(
            eligibility, region_codes, {name: np.array(names[name], object) for name in eligibility.columns}
        )

    def _labels(self, sites: pd.DataFrame) -> Labels:
        config = self.brief.inputs.config
        named = [option for scenario in config.scenarios.values() for option in new_options(config, scenario)]
        spelled = {normalize_key(option): option for option in named} | self.brief.demand.orders.ship_options
        area_of_place, areas = pd.factorize(self.brief.vocabulary.locations.zip3)
        return Labels(
            sites.fc.tolist(), list(map(spelled.get, self.brief.vocabulary.options)), areas.tolist(), area_of_place
        )

    def _list_recent_days(self) -> np.ndarray:
        """Return the log's latest complete days before the forecast, without known events and spikes."""
        brief = self.brief
        if brief.log is None:
            return np.array([], np.int64)
        forecast = brief.demand.daily_forecast
        days = list_ordinary_days(forecast) if forecast else brief.inputs.coverage.complete_days
        return days[days < brief.demand.horizon.first][-RECENT_DAY_COUNT:]
