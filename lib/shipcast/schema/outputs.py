"""The output tables."""

from dataclasses import replace

from shipcast.schema.declarations import Column, Table

_RUN = Column("run_id", "text", "The run that wrote this row; see the runs table.")
_SCENARIO = Column("scenario", "text", "base, or the name of a what-if.")
_DATE = Column("date", "date", "The day on which the orders are placed.")
_SHIP_DATE = replace(_DATE, comment="The day of shipment, or of the order: see dated_by.")
_WEEK = Column("week", "date", "The first day of the week. The first and last weeks may be partial.")
_DAYS = Column("days", "whole number", "How many of the week's days the forecast covers.")
_FC = Column("fc", "text", "The fulfilment centre.")
_UNITS = Column("expected_units", "number", "Units expected to ship.")
_INTERVAL = (
    Column("units_p10", "number", "One time in ten, fewer units ship than this. Quantiles do not add up."),
    Column("units_p90", "number", "One time in ten, more units ship than this. Quantiles do not add up."),
)
_UTILIZATION = Column("utilization", "number", "expected_units over capacity; null when that is 0 or unlimited.")
_UNCONSTRAINED = Column(
    "unconstrained_units", "number", "What it would ship if its own limit were lifted that day, and no other FC's."
)
_BACKLOG = Column(
    "backlog_units", "number", "Units accepted and not yet shipped, at the period's end. Do not sum days."
)
_PARCELS = (
    Column("expected_parcels", "number", "Parcels: one for each order and FC."),
    Column("expected_late_units", "number", "Units that miss their promise in transit; null without lane estimates."),
    Column("expected_shipping_cost", "number", "In the money of shipments.cost; null without lane estimates."),
)
_FLOWS = (
    _UNCONSTRAINED,
    _BACKLOG,
    Column("spilled_units", "number", "Units ordered then that went elsewhere, or nowhere, because it was full."),
    Column("taken_in_units", "number", "Units ordered then that came because another FC was full."),
    *_PARCELS,
)
_DATED_BY = Column(
    "dated_by", "text", "shipment if the log has ship_time or a forecast lets orders wait, and otherwise order."
)
_DRAIN = (
    _SCENARIO,
    _SHIP_DATE,
    _FC,
    _UNITS,
    Column("expected_lines", "number", "Order lines expected to ship."),
    *_INTERVAL,
    Column("daily_capacity", "number", "The day's limit in units: 0 when closed or off, null when there is none."),
    _UTILIZATION,
    *_FLOWS,
    _WEEK,
    Column("days_ahead", "whole number", "1 for the forecast's first day."),
    _DATED_BY,
)
_NETWORK = (
    Column("demand_units", "number", "Units ordered."),
    _UNITS,
    *_INTERVAL,
    Column("unfulfilled_units", "number", "Units ordered that no FC ships."),
    Column("opening_backlog_units", "number", "Units accepted and not yet shipped, at the period's start."),
    _BACKLOG,
    Column("expected_orders", "number", "Orders placed then of which something ships."),
    Column("split_rate", "number", "The share of those orders that ship from more than one FC."),
    *_PARCELS,
    _DATED_BY,
)
_KIND = Column("kind", "text", "routing or delivery.")
_MODEL_VERSION = Column("model_version", "whole number", "The stored model.")


def _output(name: str, comment: str, *columns: Column, partition: str | None = "scenario") -> Table:
    return Table(name, comment, (*columns, _RUN), partition=partition)


_TABLES = (
    _output(
        "node_drain",
        "The latest forecast of each FC's shipments. Dated by order unless the log has ship_time: see dated_by.",
        *_DRAIN,
    ),
    _output(
        "node_drain_history",
        "Every published node_drain. Only ever appended to.",
        *_DRAIN,
        Column("as_of", "time", "When the forecast was made."),
        Column("plan", "text", "The run's forecast.plan label."),
        partition=None,
    ),
    _output(
        "node_drain_weekly",
        "node_drain by week, with intervals of its own.",
        *(_SCENARIO, _WEEK, _FC, _DAYS, _UNITS, *_INTERVAL),
        Column("capacity", "number", "The limit in units over those days; null when there is none."),
        _UTILIZATION,
        *_FLOWS,
        _DATED_BY,
    ),
    _output("network_drain", "All FCs together, by scenario and day.", _SCENARIO, _SHIP_DATE, *_NETWORK),
    _output("network_drain_weekly", "All FCs together, by scenario and week.", _SCENARIO, _WEEK, _DAYS, *_NETWORK),
    _output(
        "demand_forecast",
        "Units ordered in the whole network: the log's history, and the demand behind the latest forecast of base.",
        _DATE,
        Column("actual_units", "number", "Units in the log; null after it."),
        Column("expected_units", "number", "The forecast. Before it, the forecaster's fit."),
        Column("units_p10", "number", "One time in ten, fewer units are ordered. Null before the forecast."),
        Column("units_p90", "number", "One time in ten, more units are ordered. Null before the forecast."),
        Column(
            "excluded_reason", "text", "Why a past day was left out of the level, such as a gap, an event or a spike."
        ),
        partition=None,
    ),
    _output(
        "lane_flow",
        "Where each FC's units go, by week of order. A lane under a millionth of the FC's week joins its others.",
        *(_SCENARIO, _WEEK, _FC),
        Column("zip3", "text", "The first three characters of the destination's postcode."),
        Column("ship_option", "text", "The shipping speed; null when orders have none."),
        _UNITS,
        Column("mean_distance_km", "number", "Great-circle distance, weighted by units."),
        Column("in_region_units", "number", "Units whose destination is in the FC's region."),
    ),
    _output(
        "sku_drain",
        "Each FC's shipments by SKU and week of order. Written when forecast.sku_drain is true.",
        *(_SCENARIO, _WEEK, _FC, Column("sku", "text", "The product."), _UNITS),
    ),
    _output(
        "unfulfilled",
        "Demand that no FC ships. With node_drain and the growth in backlog it adds up to the demand.",
        *(_SCENARIO, _DATE),
        Column("reason", "text", "unknown zip, no eligible fc, out of stock or no capacity."),
        replace(_UNITS, comment="Units expected not to ship."),
    ),
    _output(
        "order_scores",
        "Each order line's candidates. Written when forecast.order_scores is true.",
        _SCENARIO,
        Column("order_id", "text", "The order."),
        Column("line_id", "text", "The line; numbered from 1 within its order when the input has none."),
        _FC,
        Column("probability", "number", "The chance that this FC ships the line. What is short of 1 is unfulfilled."),
    ),
    _output(
        "stock_changes",
        "Stock that a forecast adds or moves beyond its inputs, over the whole horizon.",
        *(_SCENARIO, _FC),
        Column("change", "text", "copied, moved in, moved out, stranded, assumed receipts or shipped from assumed."),
        Column("units", "number", "Units."),
    ),
    _output(
        "node_actuals",
        "What each FC shipped, from the log's complete days. A stored day is never replaced by one with fewer units.",
        *(_SHIP_DATE, _FC),
        Column("units", "number", "Units shipped."),
        Column("lines", "number", "Order lines shipped."),
        _DATED_BY,
        partition=None,
    ),
    _output(
        "plan_accuracy",
        "Past forecasts against node_actuals, at FC x day. To combine rows, add up the units and divide again.",
        Column(
            "plan", "text", "The label; null for unlabelled forecasts of base, the latest for each day and weeks_ahead."
        ),
        *(_SCENARIO, _FC),
        Column("weeks_ahead", "whole number", "1 for a forecast's first seven days."),
        Column("fc_days", "whole number", "FC-days compared."),
        Column("forecast_units", "number", "Units forecast."),
        Column("actual_units", "number", "Units shipped."),
        Column("absolute_error_units", "number", "The sum of each day's gap."),
        Column("demand_error_units", "number", "The part of forecast less actual that is due to the network's total."),
        Column("routing_error_units", "number", "The rest, which is due to this FC's share of that total."),
        Column("bias", "number", "Forecast less actual units, over actual units."),
        Column("wmape", "number", "Absolute error over actual units."),
        Column("routing_wmape", "number", "The wmape, had each day's network total been right."),
        Column("demand_wmape", "number", "wmape less routing_wmape. Negative where the two errors offset each other."),
        partition=None,
    ),
    _output(
        "mode_choices",
        "What each mode would do for each order, from the latest `delivery score`.",
        Column("order_id", "text", "The order."),
        Column("mode", "text", "The shipping mode."),
        Column("chosen", "flag", "Whether the policy picks it. It picks one for each order."),
        Column("has_evidence", "flag", "Whether like orders have gone by it. If not, its figures are a guess."),
        Column("p_on_time", "number", "The chance of arriving no later than the promise."),
        Column("expected_days", "number", "Days from order to delivery."),
        Column("expected_cost", "number", "Shipping cost; null when the log has none."),
        Column("expected_profit", "number", "Profit less shipping cost, before any late_cost; null without profit."),
        partition=None,
    ),
    _output(
        "metrics",
        "How well the current models and the baselines match held-out orders.",
        _KIND,
        Column("model", "text", "shipcast, a baseline, a mode policy, a step of a sweep, or a candidate that lost."),
        Column("split", "text", "validation or test, or a part of test such as test/region=West."),
        Column("metric", "text", "The measure."),
        Column("value", "number", "Its value."),
        partition="kind",
    ),
    _output(
        "backtest",
        "The latest backtest's errors, by method and weeks ahead.",
        Column("method", "text", "shipcast, or same_weekday_last_week."),
        Column("given", "text", "What it was given from after each origin: nothing, or actual orders or receipts."),
        Column("weeks_ahead", "whole number", "1 for the first seven days after an origin."),
        Column("fc_days", "whole number", "FC-days compared."),
        Column("wmape", "number", "Absolute error over actual units, at FC x day."),
        Column("bias", "number", "Forecast less actual units, over actual units."),
        Column("coverage", "number", "The share of FC-days expecting 30 units or more that fell from p10 to p90."),
        partition=None,
    ),
    _output(
        "rejected_rows",
        "Input rows that were set aside when their input was last read.",
        Column("input", "text", "The input."),
        Column("reason", "text", "What is wrong with the row."),
        Column("row", "text", "The row as it was read, in JSON. Only the columns that Shipcast uses."),
        partition="input",
    ),
    _output(
        "model_versions",
        "Every change to the stored models. A kind's last row names its current one. Only ever appended to.",
        Column("at", "time", "When."),
        _KIND,
        _MODEL_VERSION,
        Column("folder", "text", "Where its files are, under models/KIND in the warehouse."),
        Column("action", "text", "promoted, not promoted, pinned, unpinned or rolled back."),
        Column("reason", "text", "Why."),
        Column("current_version", "whole number", "The current model after this change."),
        Column("pinned", "flag", "Whether retraining leaves the current model in place."),
        partition=None,
    ),
    _output(
        "runs",
        "One row per run, committed after its other tables. Only ever appended to.",
        Column("command", "text", "The command."),
        Column("status", "text", "succeeded, or failed while it was publishing."),
        Column("started_at", "time", "When it started."),
        Column("finished_at", "time", "When it ended."),
        Column("config", "text", "Its settings in JSON, without Spark properties or credentials in URIs."),
        _MODEL_VERSION,
        Column("scenarios", "text", "The scenarios that it published, in JSON."),
        Column("retired", "text", "The scenarios that it removed from the current tables, in JSON."),
        Column("basis", "text", "A digest of model, inputs and settings. Scenarios with one basis are comparable."),
        Column("input_versions", "text", "Each input's Delta version, or a digest of its file listing, in JSON."),
        Column("output_versions", "text", "The Delta version of each table that it wrote, in JSON."),
        Column("replaced", "text", "The parts of each table that it replaced, in JSON."),
        Column("row_counts", "text", "Rows read, set aside and left out, in JSON."),
        Column("notes", "text", "What qualifies its numbers, in JSON."),
        partition=None,
    ),
)
OUTPUTS = {table.name: table for table in _TABLES}
