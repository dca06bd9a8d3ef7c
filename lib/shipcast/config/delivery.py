"""The settings of delivery outcomes and mode choice."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shipcast.config.base import Names, Section


class DeliveryFeatures(Section):
    """Columns of `shipments` that are known when the order is placed."""

    product: Names = Field((), description="About the goods. Numbers add up over an order's lines.")
    customer: Names = Field((), description="About the recipient.")
    shipping: Names = Field((), description="Constraints on shipping, such as a priority.")
    order: Names = Field((), description="About the order, such as how it was paid.")

    @property
    def listed(self) -> list[tuple[str, str]]:
        """Each feature's group and name."""
        return [(group, name) for group in type(self).model_fields for name in getattr(self, group)]


class DeliverySettings(Section):
    late_cost: float | None = Field(None, ge=0, description="What a late order costs, in the money of `profit`.")
    on_time_rate: float | None = Field(
        None, gt=0, le=1, description="Instead, the most profit at this rate. With neither, the log's rate is kept."
    )
    promise: dict[str, Annotated[int, Field(ge=0)]] = Field({}, description="Days by mode, for rows with no promise.")
    own_promise: bool = Field(False, description="Hold each mode to its own promise, as the paper does.")
    features: DeliveryFeatures = Field(DeliveryFeatures(), description="What the models may learn from.")
    known_in_advance: Names = Field((), description="Features to accept although they seem to give the outcome away.")
    decision: Literal["best", "direct", "paper"] = Field(
        "best", description="Optimise over the simulator, use the paper's network, or take the best on validation."
    )
    history_lambda: float = Field(1, ge=0, description="The weight of the historical loss in the paper's network.")
    ship_options: dict[str, str] = Field({}, description="The ship option of each mode, for the drain forecast.")
    as_of: date | None = Field(None, description="When `shipments` was exported. Default: its latest date.")

    @model_validator(mode="after")
    def _one_trade_off(self) -> Self:
        if self.late_cost is not None and self.on_time_rate is not None:
            raise ValueError("give either late_cost or on_time_rate")
        return self
