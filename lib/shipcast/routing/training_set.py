"""Join the order log with items, zips, FCs and stock, and bring a bounded sample of it to the driver."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from shipcast.config.settings import TrainSettings
from shipcast.dates import SECONDS_PER_DAY
from shipcast.engine.rows import Rows, take, to_rows
from shipcast.inputs.conditions import compute_condition_statistics, standardize_conditions
from shipcast.inputs.encoding import AttributeEncoder, LineStager
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.inventory import require_skus
from shipcast.inputs.orders import OrderLines
from shipcast.routing.baskets import logged_baskets
from shipcast.routing.candidates import narrow_candidates
from shipcast.routing.features import Encoder, Featurizer
from shipcast.routing.replay import plan_replay, replay_log
from shipcast.routing.replay_tasks import SAMPLE_SCHEMA, STATE_BIT_COUNT, LoggedLineStager
from shipcast.training.splits import parts_of
from shipcast_models.inference.line_encoder import SIZES
from shipcast_models.routing.examples import Examples

# The sample holds three bytes for each line and FC.
MAX_CELLS = 200_000_000


class Splits(NamedTuple):
    """Ascending line indexes."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    """Logged lines in time order. `states`, `stock_levels` and `basket_codes` are as in `Examples`."""

    rows: Rows
    states: np.ndarray
    stock_levels: np.ndarray
    basket_codes: np.ndarray
    inputs: Inputs
    # The key of each `option` index, with "" first for lines without one.
    ship_options: list[str]
    ship_option_names: dict[str, str]
    # As in `OrderLines`.
    shipments: pd.DataFrame | None

    def __len__(self) -> int:
        return len(self.states)

    @property
    def time(self) -> np.ndarray:
        return self.rows["day"].astype(np.int64) * SECONDS_PER_DAY + self.rows["second_of_day"]

    def take(self, selection: np.ndarray) -> "TrainingSet":
        return replace(
            self,
            rows=take(self.rows, selection),
            states=self.states[selection],
            stock_levels=self.stock_levels[selection],
            basket_codes=self.basket_codes[selection],
        )

    def split(self, settings: TrainSettings) -> Splits:
        masks = parts_of("orders", self.rows["order"], self.time, settings.split, settings.seed)
        return Splits(*map(np.flatnonzero, masks))

    def fit_encoder(self) -> Encoder:
        fc_network, days = self.inputs.fc_network, self.rows["day"]
        fc_keys = fc_network.fcs.key[self.states.any(axis=0)]
        encoder = Encoder.fit(self.rows, fc_network.zips.locations, self.ship_options, fc_keys)
        statistics = compute_condition_statistics(self.inputs.conditions, days.min(), days.max())
        return encoder.model_copy(update={"condition_statistics": statistics})

    def build_examples(self, encoder: Encoder) -> Examples:
        fcs = self.inputs.fc_network.fcs
        featurizer = Featurizer(encoder, self.inputs.fc_network.zips.locations, self.ship_options, fcs)
        first_day = int(self.rows["day"].min())
        days = np.arange(first_day, self.rows["day"].max() + 1)
        conditions = standardize_conditions(self.inputs.conditions, encoder.condition_statistics, days, fcs.key)
        return Examples(
            lines=featurizer.build_lines(self.rows),
            fcs=featurizer.fcs,
            states=torch.from_numpy(self.states),
            stock_levels=torch.from_numpy(self.stock_levels),
            basket_codes=torch.from_numpy(self.basket_codes),
            chosen_fc_index=torch.from_numpy(self.rows["fc_index"]).long(),
            units=torch.from_numpy(self.rows["units"]),
            day_index=torch.from_numpy(self.rows["day"] - first_day),
            first_day=first_day,
            conditions=torch.from_numpy(np.nan_to_num(conditions)),
        )


def read_training_set(inputs: Inputs, order_log: OrderLines) -> TrainingSet:
    fcs, settings, daily = inputs.fc_network.fcs, inputs.config.train, order_log.daily
    replay_plan = None
    if inputs.stock:
        require_skus("orders", order_log.available_columns)
        replay_plan = plan_replay(inputs.stock, order_log, fcs, inputs.warnings)
    first_day = int(replay_plan.snapshot_days[0] if replay_plan else daily.day.min())
    line_count = int(daily.line_count.sum())
    usable_count = int(daily.line_count[daily.day >= first_day].sum())
    ship_options = ["", *sorted(order_log.ship_options)]
    categories = ["", *sorted(set(inputs.rules.category) - {""})]
    line_stager = LineStager(
        attributes=AttributeEncoder(["hazmat", *SIZES, "category_hash", "category"], categories),
        available_columns=order_log.available_columns,
        ship_options=ship_options,
        text_columns=[],
        seed=settings.seed,
        has_draw=False,
        has_order_hash=False,
    )
    fraction = min(1, settings.max_lines / usable_count, MAX_CELLS / len(fcs) / usable_count)
    stager = LoggedLineStager(
        line_stager, fraction, first_day, replay_plan.first_counted_day if replay_plan else np.inf
    )
    sample = replay_log(order_log, stager, inputs.catalogue, replay_plan, len(fcs))

    sample = sample.sort_by([(name, "ascending") for name in ("day", "second_of_day", "draw")])
    rows = to_rows(sample.select(SAMPLE_SCHEMA.names))
    cells = sample["cells"].combine_chunks().flatten().to_numpy().reshape(-1, len(fcs))
    stock_levels = cells >> STATE_BIT_COUNT
    states = cells & (2**STATE_BIT_COUNT - 1)
    skipped_count = line_count - usable_count
    inputs.validator.counts |= {"lines before the first snapshot": skipped_count, "lines sampled": len(sample)}
    if skipped_count:
        inputs.warnings.add(f"{skipped_count:,} logged lines are older than the first snapshot, and are left out.")
    line_classes = pd.DataFrame(
        {
            "hazmat": rows["hazmat"],
            "category": np.array(categories, object)[rows["category"]],
            "ship_option": np.array(ship_options, object)[rows["option"]],
            "region": inputs.fc_network.zips.locations.region.fillna("").to_numpy()[rows["location_index"]],
        }
    )
    usable_fraction = usable_count / line_count
    is_kept = narrow_candidates(rows, states, line_classes, inputs, order_log, usable_fraction, inputs.validator)
    rows = take(rows, is_kept)
    states = states[is_kept]
    rows["basket_size"], basket_codes = logged_baskets(rows, states)
    return TrainingSet(
        rows=rows,
        states=states,
        stock_levels=stock_levels[is_kept],
        basket_codes=basket_codes if settings.baskets and basket_codes is not None else np.zeros_like(states),
        inputs=inputs,
        ship_options=ship_options,
        ship_option_names=order_log.ship_options,
        shipments=order_log.shipments,
    )
