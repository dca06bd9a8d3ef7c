"""The changes that a what-if can make."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from shipcast.config.base import Dated, Names, OneOrMore, Source

ClosedStock = Literal["transferred", "stranded"]


class Closure(Dated):
    fc: str = Field(description="The FC that stops shipping.")
    closed_stock: ClosedStock | None = Field(None, description="As the scenario's, for this closure alone.")
    stock_to: Names = Field((), description="FCs that share its stock equally. Default: those that stock each SKU.")


class Opening(Dated):
    fc: str = Field(description="A name that `fcs` does not have.")
    zip: str | None = Field(None, description="As in `fcs`.")
    lat: float | None = Field(None, ge=-90, le=90, description="As in `fcs`.")
    lon: float | None = Field(None, ge=-180, le=180, description="As in `fcs`.")
    region: str | None = Field(None, description="As in `fcs`.")
    hazmat_ok: bool = Field(True, description="As in `fcs`.")
    daily_capacity: float | None = Field(None, ge=0, description="As in `fcs`.")
    opens: date | None = Field(None, description="As in `fcs`.")
    closes: date | None = Field(None, description="As in `fcs`.")
    stock_like: str | None = Field(None, description="Add a copy of this FC's stock and receipts.")
    stock_from: Names = Field((), description="Take `stock_share` of these FCs' stock and receipts.")
    stock_share: float = Field(0.5, gt=0, le=1, description="The share taken from each FC in `stock_from`.")

    @model_validator(mode="after")
    def _needs_a_place(self) -> Self:
        if self.zip is None and (self.lat is None or self.lon is None):
            raise ValueError(f"say where {self.fc} is, with zip or with lat and lon")
        return self


class CapacityChange(Dated):
    fc: Names = Field(description="The FCs whose capacity changes.")
    units: float | None = Field(None, ge=0, description="The new daily capacity. Days off stay off.")
    factor: float | None = Field(None, ge=0, description="Multiplies the daily capacity instead.")

    @model_validator(mode="after")
    def _needs_one_amount(self) -> Self:
        if (self.units is None) == (self.factor is None):
            raise ValueError("give either units or factor")
        return self


class LineChange(Dated):
    """A change to the order lines that match all of the filters given."""

    region: Names = Field((), description="Only lines bound for these regions.")
    zip3: Names = Field((), description="Only lines bound for zips that start with these three characters.")
    sku: Names = Field((), description="Only these SKUs.")
    category: Names = Field((), description="Only these categories.")
    ship_option: Names = Field((), description="Only these ship options.")


class DemandScale(LineChange):
    factor: float = Field(ge=0, le=100, description="1.2 is a fifth more demand.")


class OptionMove(LineChange):
    to_ship_option: str = Field(description="The ship option that they move to.")
    share: float = Field(1, ge=0, le=1, description="The share of the matching lines that moves.")


class LaneBlock(LineChange):
    fc: Names = Field(description="The FCs that may not ship the matching lines.")


def _closure_from_name(given: Any) -> Any:
    return {"fc": given} if isinstance(given, str | int) else given


def _all_lines_if_true(given: Any) -> Any:
    return [{}] * given if isinstance(given, bool) else given


class Scenario(Dated):
    """Its `from` and `to` hold for each change that has none of its own."""

    include: Names = Field((), description="Other scenarios, whose changes come first.")
    close: Annotated[tuple[Annotated[Closure, BeforeValidator(_closure_from_name)], ...], OneOrMore] = Field(
        (), description="FCs that stop shipping: names, or tables with dates."
    )
    closed_stock: ClosedStock | None = Field(
        None, description="Default: `transferred` for a closure with no end date, else `stranded`."
    )
    open: Annotated[tuple[Opening, ...], OneOrMore] = Field((), description="New FCs.")
    daily_capacity: dict[str, Annotated[float, Field(ge=0)]] = Field({}, description="New daily capacity by FC.")
    capacity: Annotated[tuple[CapacityChange, ...], OneOrMore] = Field((), description="Dated capacity changes.")
    scale_demand: Annotated[tuple[DemandScale, ...], OneOrMore] = Field((), description="More or less demand.")
    move_orders: Annotated[tuple[OptionMove, ...], OneOrMore] = Field((), description="Moves to another ship option.")
    block: Annotated[tuple[LaneBlock, ...], OneOrMore] = Field((), description="Lanes that may not be used.")
    mode_policy: Annotated[tuple[LineChange, ...], OneOrMore, BeforeValidator(_all_lines_if_true)] = Field(
        (), description="`true` lets the delivery model choose each order's mode. A table limits it to some lines."
    )
    inventory: Source | None = Field(None, description="Replaces the `inventory` input. Its own dates apply.")
    receipts: Source | None = Field(None, description="Replaces the `receipts` input. Its own dates apply.")
