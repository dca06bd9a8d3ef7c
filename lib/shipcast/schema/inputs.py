"""The input tables."""

from dataclasses import replace

from shipcast.schema.declarations import Column, Table

RETURN_REASON = "units is below 1"
ISOLATED_DATE_REASON = "order_time is far from the dates of the other rows"

_FC = Column("fc", "text", "The FC's name.", required=True, is_key=True)
_SKU = Column("sku", "text", "The product.", required=True, is_key=True)
_DATE = Column("date", "date", "The day.", required=True)
_LAT = Column("lat", "number", "Latitude in degrees.", low=-90, high=90)
_LON = Column("lon", "number", "Longitude in degrees.", low=-180, high=180)
_REGION = Column("region", "text", "A planning region.", is_key=True)
_CATEGORY = Column("category", "text", "The product's category.", is_key=True)
_SHIP_OPTION = Column(
    "ship_option", "text", "The shipping speed that the customer chose.", is_key=True, is_order_level=True
)

ITEM_COLUMNS = (
    Column("weight", "number", "One unit's weight, in any one unit of measure.", low=0),
    *(Column(side, "number", "One side, in any one unit of measure.", low=0) for side in ("length", "width", "height")),
    Column("hazmat", "flag", "Whether it may ship only from FCs with hazmat_ok."),
    _CATEGORY,
)
_ORDER_COLUMNS = (
    Column("order_id", "text", "The order. Its lines share it.", required=True),
    Column("order_time", "time", "When the order was placed.", required=True, is_order_level=True),
    Column("zip", "text", "The destination's postcode.", required=True, is_order_level=True),
    Column("line_id", "text", "The line within its order. A row repeated with the same line_id counts once."),
    _SHIP_OPTION,
    replace(_SKU, required=False),
    Column("units", "whole number", "Units on the line.", default=1, low=1, high=1e7),
    *ITEM_COLUMNS,
)

_SHIPMENT_COLUMNS = (
    *_ORDER_COLUMNS[:2],
    Column("mode", "text", "The shipping mode.", required=True, is_key=True, is_order_level=True),
    Column(
        "promised_days",
        "number",
        "Days promised to the customer. Or `delivery.promise`.",
        low=0,
        high=3650,
        is_order_level=True,
    ),
    Column("promised_time", "time", "The promised date, in place of promised_days.", is_order_level=True),
    Column("profit", "number", "The line's profit before shipping cost."),
    replace(_FC, required=False, comment="The FC that ships it.", is_order_level=True),
    replace(_ORDER_COLUMNS[2], required=False),
    replace(_SHIP_OPTION, comment="The ship option of the order, where the mode is not simply that."),
)

_TABLES = (
    Table(
        "orders",
        "The order log, one row per line. An item column here overrides `items`.",
        (
            *_ORDER_COLUMNS[:3],
            replace(_FC, comment="The FC that shipped the line.", is_order_level=True),
            Column(
                "ship_time",
                "time",
                "When it shipped; empty if it has not. With it, drain is dated by shipment.",
                is_order_level=True,
            ),
            *_ORDER_COLUMNS[3:],
        ),
        expected_rejections=(RETURN_REASON, ISOLATED_DATE_REASON),
    ),
    Table(
        "fcs",
        "The fulfilment centres.",
        (
            _FC,
            Column("zip", "text", "Its postcode, used when lat and lon are empty."),
            _LAT,
            _LON,
            _REGION,
            Column("hazmat_ok", "flag", "Whether it may ship hazmat.", default=True),
            Column("daily_capacity", "number", "The most units that it ships in a day. Empty is no limit.", low=0),
            Column("opens", "date", "The first day on which it ships."),
            Column("closes", "date", "The first day on which it no longer ships."),
        ),
        one_of=(("zip",), ("lat", "lon")),
        strict=True,
    ),
    Table(
        "zips",
        "Any country's postcodes. Default: US zips. Several rows for one postcode give their median point.",
        (
            Column("zip", "text", "The postcode.", required=True),
            replace(_LAT, required=True),
            replace(_LON, required=True),
            _REGION,
        ),
    ),
    Table("items", "The catalogue, one row per SKU.", (_SKU, *ITEM_COLUMNS)),
    Table(
        "capacity",
        "Overrides daily_capacity on given dates.",
        (_DATE, _FC, Column("units", "number", "The day's capacity. 0 is a day off.", required=True, low=0)),
        strict=True,
        may_be_empty=True,
    ),
    Table(
        "eligibility",
        "Rules on what an FC may ship. The rule that fills the most columns wins; a tie forbids; no rule allows.",
        (_FC, Column("allowed", "flag", "Whether it may.", required=True), _CATEGORY, _SHIP_OPTION, _REGION),
        strict=True,
        may_be_empty=True,
    ),
    Table(
        "fc_days",
        "What the router may know of an FC at the start of a day, past or future. A day left out is a usual one.",
        (
            _DATE,
            _FC,
            Column("labour", "number", "Staff or hours planned, in any unit."),
            Column("backlog", "number", "Work waiting, in any unit."),
        ),
        one_of=(("labour",), ("backlog",)),
        may_be_empty=True,
    ),
    Table(
        "inventory",
        "Full snapshots at the start of each date, each in force until the next. A pair left out has none. Rows for "
        "one pair add up, except repeats of one row from overlapping exports. Without it every open FC is a candidate.",
        (
            _DATE,
            _SKU,
            _FC,
            Column("on_hand", "number", "Units in stock. A negative number counts as 0.", required=True),
        ),
    ),
    Table(
        "receipts",
        "Past and planned deliveries, usable from the start of the date. A snapshot of that date includes them.",
        (_DATE, _SKU, _FC, Column("units", "number", "Units received.", required=True, low=0)),
        expected_rejections=("date is a placeholder date",),
        may_be_empty=True,
    ),
    Table(
        "future_orders",
        "The order lines to score. Without it, orders are generated from the log.",
        tuple(replace(column, required=False) if column.name == "zip" else column for column in _ORDER_COLUMNS),
        one_of=(("zip",),),
    ),
    Table(
        "demand",
        "A forecast that generated orders add up to. Weeks and months are spread over their days by the log's pattern.",
        (
            replace(_DATE, required=False),
            Column("week", "date", "The first of seven days, or an ISO week such as 2026-W45.", period="week"),
            Column("month", "date", "A calendar month, such as 2026-11, or any date in it.", period="month"),
            Column("units", "number", "Units ordered.", required=True, low=0),
            replace(_SKU, required=False),
            _CATEGORY,
            _REGION,
            _SHIP_OPTION,
        ),
        one_of=(("date",), ("week",), ("month",)),
        strict=True,
    ),
    Table(
        "events",
        "Promotions and other dated events. Past ones are kept out of the level, and their effect is learned by name.",
        (
            Column("name", "text", "Events with one name have one effect.", required=True),
            Column("from", "date", "The first day.", required=True),
            Column("to", "date", "The last day.", required=True),
            Column(
                "factor", "number", "Demand relative to an ordinary day. Empty is the learned effect.", low=0, high=100
            ),
        ),
        strict=True,
        may_be_empty=True,
    ),
    Table(
        "shipments",
        "The delivery log, one row per line or order, with the columns that `[delivery.features]` lists. Days are "
        "calendar days. A row with neither days nor delivered_time is still on its way.",
        (
            *_SHIPMENT_COLUMNS,
            Column("days", "number", "Days from order to delivery.", low=0, high=3650, is_order_level=True),
            Column("delivered_time", "time", "When it arrived, in place of days.", is_order_level=True),
            Column("cost", "number", "The line's shipping cost. An order's lines add up.", low=0),
        ),
        one_of=(("days",), ("delivered_time",)),
    ),
    Table(
        "future_shipments",
        "The orders to choose modes for, with the same features as `shipments`.",
        tuple(replace(column, required=False) if column.name == "mode" else column for column in _SHIPMENT_COLUMNS),
    ),
)
INPUTS = {table.name: table for table in _TABLES}

DAILY_UNITS = Table(
    "daily", "The argument of `forecast_demand`.", (_DATE, Column("units", "number", "Units ordered.", required=True))
)
