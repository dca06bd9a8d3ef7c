"""The names that shops, marketplaces and ERP systems give to files and columns."""

import re

from shipcast.schema.declarations import Column, Table
from shipcast.schema.inputs import INPUTS

# Each word, and the other ways of writing it.
SYNONYMS = {
    "warehouse": "whse whs wh wrhs fc dc node site facility building plant depot werks",
    "location": "loc locn",
    "date": "dt dte day",
    "time": "datetime timestamp ts dttm tm",
    "quantity": "qty qnty units pieces pcs eaches",
    "id": "no nr nbr num number code cd key ref reference",
    "order": "ord ordr ordered so",
    "ship": "shp shipped shipping shipment dispatch dispatched despatch fulfilled",
    "confirm": "confirmed confirmation conf",
    "create": "created placed purchase purchased entry entered",
    "item": "itm product prod article material part matnr sku stock",
    "zip": "zipcode postcode postal postalcode plz pstlz",
    "customer": "cust",
    "line": "ln",
    "method": "meth via option speed service mode level",
    "available": "avail",
    "capacity": "cap throughput",
    "weight": "wt wgt",
    "category": "cat",
    "delivery": "deliver delivered dlv deliv",
    "center": "centre ctr",
    "fulfilment": "fulfillment",
}
_CANONICAL_WORDS = {synonym: word for word, synonyms in SYNONYMS.items() for synonym in synonyms.split()}
_WHEN = "(date|time|datetime|at|on)"
# Patterns of the canonical words, joined. `input.column` holds for that input alone.
COLUMN_PATTERNS = {
    "order_id": r"(customer|sales|amazon|merchant|web)?order(id)?|invoice(id)?|salesdocument|vbeln",
    "order_time": rf"(sales)?(order|create|ordercreate|invoice){_WHEN}|dateorder|erdat|audat",
    "ship_time": rf"(actual)?ship(confirm)?{_WHEN}|dateship|goodsissuedate|wadatist",
    "zip": r"(ship(to)?|dest(ination)?|delivery|customer|recipient|consignee)?"
    r"(address)?(zip5?|post)(id)?(prefix)?|zcta5?",
    "fcs.zip": r"warehousezip(id)?",
    "fc": r"(ship(from)?|origin|source)?(warehouse|location|(fulfilment|distribution)(center|location))(id|name)?",
    "fcs.fc": r"id",
    "line_id": r"(order)?line(id)?|orderitemid|posnr",
    "sku": r"(lineitem|seller|merchant|variant)?item(id|item)?|asin|upc|ean|gtin",
    "ship_option": r"(ship|delivery)?method(method)?|shippriority",
    "units": r"(order|ship|received|forecast|lineitem|item)?quantity(order|ship|received|create)?"
    r"|kwmeng|lfimg|menge",
    "capacity.units": r"(daily)?capacity",
    "on_hand": r"(quantity|item)?(onhand|oh|available|initem|unrestricted)(quantity|item)?|quantity|qoh|soh|labst",
    "date": r"(snapshot|asof|receipt|arrival|forecast|inventory|item|balance|expected|due)?date"
    r"|snapshot|asof|eta",
    "from": r"(start|first|from|begin)(date)?",
    "to": r"(end|last|to)(date)?",
    "name": r"(event|promo|promotion|campaign)(name)?",
    "lat": r"(oc)?lat(itude)?|intptlat",
    "lon": r"(oc)?(longitude|lng|long)|intptlon",
    "daily_capacity": r"(max)?(daily)?capacity(quantity)?((per|a)?date)?|(max)?quantity(per|a)date",
    "weight": r"(unit|item)?weight(kg|g|lb|lbs|oz)?",
    **{side: rf"(item)?{side}(cm|mm|in)?" for side in ("length", "width", "height")},
    "hazmat": r"(is)?hazmat(flag)?|hazardous|dangerousgoods",
    "hazmat_ok": r"hazmat(allowed|certified|capable)?",
    "category": r"(item)?category(name)?|item(group|class)",
    "mode": r"(ship|transport|carrier)method",
    "delivered_time": rf"(actual)?delivery{_WHEN}",
    "promised_time": rf"(promise|promised|scheduleddelivery|estimateddelivery){_WHEN}",
    "days": r"(transit|delivery|actual)days",
    "cost": r"(ship|freight)cost",
}
# Patterns that a file's name holds. The first match counts.
FILE_PATTERNS = {
    "future_orders": "future.*order|order.*future",
    "future_shipments": "future.*ship|ship.*future",
    "inventory": "inventory|stock|on.?hand|inv.?bal|soh",
    "receipts": "receipt|inbound|purchase",
    "capacity": "capacit",
    "eligibility": "eligib|rule",
    "demand": "demand|forecast",
    "events": "event|promo|campaign",
    "fc_days": "fc_?days|labou?r",
    "shipments": "shipment|deliver",
    "orders": r"order|sales|(?<![a-z])(so|ord)(?![a-z])",
    "fcs": r"fc|warehouse|whse|site|facilit|node|building|fulfil|plant|location|(?<![a-z])(dcs?|wh)(?![a-z])",
    "zips": "zip|post|zcta",
    "items": "item|product|sku|catalog|material",
}
# Every name that marks a row as the header.
ANY_INPUT = Table(
    "the file",
    "",
    tuple(Column(name, "text", "") for name in {name: None for table in INPUTS.values() for name in table.names}),
)


def matches_header(source_name: str, input_name: str, column: str) -> bool:
    """Return whether a user's column name is a usual one for a declared column."""
    patterns = [COLUMN_PATTERNS[key] for key in (column, f"{input_name}.{column}") if key in COLUMN_PATTERNS]
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", source_name)]
    spellings = [
        "".join(words),
        "".join(_CANONICAL_WORDS.get(word, word) for word in words),
        _split_compound("".join(words)),
    ]
    # A bare "Stock" is a quantity, although "Stock Code" is a SKU.
    if words == ["stock"]:
        return column == "on_hand"
    return any(re.fullmatch(pattern, spelling) for pattern in patterns for spelling in spellings)


def _split_compound(name: str) -> str:
    """Replace the synonyms in a name that has no separators, such as ORDERNO."""
    words = sorted([*_CANONICAL_WORDS, *SYNONYMS, "on", "hand", "to", "at"], key=len, reverse=True)
    return re.sub("|".join(words), lambda match: _CANONICAL_WORDS.get(match[0], match[0]), name)


def match_file_name(file_name: str) -> str | None:
    return next((name for name, pattern in FILE_PATTERNS.items() if re.search(pattern, file_name.lower())), None)
