"""The routing network: the paper's two hidden layers, plus lookup tables for the steps and rules that an MLP blurs."""

import math
from dataclasses import dataclass

import torch
from torch import nn

from shipcast_models.inference.basket_terms import BASKET_TABLE
from shipcast_models.inference.line_encoder import TIME_SLOT_COUNT, UNKNOWN, WEIGHT_BAND_COUNT
from shipcast_models.inference.stock_levels import RAN_OUT, STOCK_LEVEL_COUNT
from shipcast_models.inference.weights import DISTANCE_STEP_COUNT, GATES, MAX_KM, MAX_LOG_WEIGHT_FACTOR, MIN_KM
from shipcast_models.routing.pairs import Fcs, Lines, Pairs, look_up

# A second parcel outweighs most differences between FCs, so the basket weights have far to go from zero.
BASKET_SCALE = 4.0
STOCK_SCALE = 10.0
STATE_FEATURES = ["ran_out", "full", "labour", "backlog"]
GATE_HIDDEN_SIZE = 16


@dataclass(frozen=True)
class NetworkShape:
    """Each vocabulary's size includes its UNKNOWN row."""

    line_feature_count: int
    fc_feature_count: int
    ship_option_count: int
    region_count: int
    zip3_count: int
    fc_count: int
    hidden_sizes: tuple[int, int]
    # False leaves the paper's plain MLP.
    has_additive_terms: bool = True


class RoutingNetwork(nn.Module):
    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        self.mlp = PairMlp(shape)
        self.terms = AdditiveTerms(shape) if shape.has_additive_terms else None
        self.state_weights = nn.Parameter(torch.tensor([-4.0, -4.0, 0.0, 0.0]))
        self.basket_weights = nn.Parameter(torch.zeros(BASKET_TABLE.shape[1]))
        self.stock_basis = nn.Buffer(build_ramps(STOCK_LEVEL_COUNT, (STOCK_LEVEL_COUNT, 4)), persistent=False)
        self.stock_weights = nn.Parameter(torch.zeros(len(self.stock_basis)))
        self.basket_features = nn.Buffer(BASKET_SCALE * torch.from_numpy(BASKET_TABLE), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.mlp.output.device

    def forward(self, pairs: Pairs) -> torch.Tensor:
        """Return each pair's score, which depends neither on stock nor on the other candidates."""
        return self.mlp(pairs) if self.terms is None else self.mlp(pairs) + self.terms(pairs)

    @torch.no_grad()
    def initialize_as_unknown(self, embedding_indexes: torch.Tensor) -> None:
        """Give FCs that training is about to see for the first time the weights of an unknown FC."""
        self.mlp.fc_embedding[embedding_indexes] = self.mlp.fc_embedding[UNKNOWN].clone()
        if self.terms:
            self.terms.fc_bias[embedding_indexes] = self.terms.fc_bias[UNKNOWN].clone()

    def compute_state_scores(self) -> torch.Tensor:
        """Return the score of each state, indexed by IN_STOCK, RAN_OUT and FULL."""
        return nn.functional.pad(self.state_weights[:2], (RAN_OUT, 0))

    def compute_condition_scores(self, conditions: torch.Tensor) -> torch.Tensor:
        """Return the scores of standardized labour and backlog, which are the last axis of `conditions`."""
        return conditions @ self.state_weights[2:]

    def compute_stock_scores(self) -> torch.Tensor:
        """Return the score of each stock level, for routers that prefer the FC with more stock."""
        return STOCK_SCALE * (self.stock_weights @ self.stock_basis)

    def compute_basket_scores(self) -> torch.Tensor:
        """Return the score of each basket code."""
        return self.basket_features @ self.basket_weights


class PairMlp(nn.Module):
    """The first layer is split into a line's part, an FC's and a pair's, so that each is computed once."""

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        first_size, second_size = shape.hidden_sizes
        self.line = nn.Linear(shape.line_feature_count, first_size)
        self.ship_option_embedding = nn.Parameter(0.1 * torch.randn(shape.ship_option_count, first_size))
        self.fc = nn.Linear(shape.fc_feature_count, first_size, bias=False)
        self.fc_embedding = nn.Parameter(0.1 * torch.randn(shape.fc_count, first_size))
        # The weights of km, log km and is_in_region.
        self.pair = nn.Parameter(0.5 * torch.randn(3, first_size))
        self.second = nn.Linear(first_size, second_size)
        self.output = nn.Parameter(torch.randn(second_size) / second_size)

    def compute_fc_table(self, fcs: Fcs) -> torch.Tensor:
        """Return each FC's part of the first layer for lines outside its region, and then for those inside."""
        # An FC's coordinates identify it, and would mislead about a new FC beside it.
        is_known = (fcs.embedding_index != UNKNOWN).unsqueeze(1)
        table = self.fc(fcs.features) * is_known + self.fc_embedding.index_select(0, fcs.embedding_index)
        return torch.cat([table, table + self.pair[2]])

    def forward(self, pairs: Pairs) -> torch.Tensor:
        lines = pairs.lines
        line_table = self.line(lines.features) + self.ship_option_embedding.index_select(0, lines.ship_option_index)
        fc_table = self.compute_fc_table(pairs.fcs)
        fc_rows = pairs.fc_index.add(pairs.is_in_region, alpha=len(fc_table) // 2).flatten()
        distances = torch.stack([pairs.km / 1000 - 1, (pairs.km + MIN_KM).log() - 6]).flatten(1)
        hidden = fc_table.index_select(0, fc_rows).addmm_(distances.T, self.pair[:2])
        hidden = hidden.view(*pairs.fc_index.shape, hidden.shape[1]) + pairs.expand(line_table)
        return self.second(hidden.relu_()).relu() @ self.output


class Gates(nn.Module):
    """One multiplier for each line and each of GATES, so that a table can apply to some lines alone."""

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.hidden = nn.Linear(shape.line_feature_count, GATE_HIDDEN_SIZE)
        self.ship_option_embedding = nn.Parameter(0.1 * torch.randn(shape.ship_option_count, GATE_HIDDEN_SIZE))
        self.output = nn.Linear(GATE_HIDDEN_SIZE, len(GATES))
        self.weight_basis = nn.Buffer(0.3 * build_ramps(WEIGHT_BAND_COUNT, (16, 4, 1)), persistent=False)
        self.weight_steps = nn.Parameter(torch.zeros(len(self.weight_basis), len(GATES)))
        with torch.no_grad():
            self.output.weight *= 0.1
            self.output.bias.fill_(1)[0] = 0

    def forward(self, lines: Lines) -> tuple[torch.Tensor, ...]:
        """Return a learned billable weight, and then the other gates.

        Those are bounded by 2, since a large gate on a small table would evade the table's prior.
        """
        hidden = self.hidden(lines.features) + self.ship_option_embedding.index_select(0, lines.ship_option_index)
        steps = (self.weight_basis.T @ self.weight_steps).index_select(0, lines.weight_band_index)
        log_weight_factor, logits = (self.output(hidden.relu()) + steps).T.contiguous().split([1, len(GATES) - 1])
        return log_weight_factor[0].clamp(max=MAX_LOG_WEIGHT_FACTOR).exp(), *(2 * logits.sigmoid())


class AdditiveTerms(nn.Module):
    """Tariff steps in distance, lane contracts, regional preferences and cut-off times. Each costs a pair one lookup.

    A table by ship option is the sum of a shared table and the ship option's own, so that rare ones borrow strength.
    """

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        option_count, fc_count = shape.ship_option_count, shape.fc_count
        self.distance_basis = nn.Buffer(build_ramps(DISTANCE_STEP_COUNT, (32, 8, 1)), persistent=False)
        time_basis = torch.cat([torch.ones(1, TIME_SLOT_COUNT), build_ramps(TIME_SLOT_COUNT, (8, 1))])
        self.time_basis = nn.Buffer(time_basis, persistent=False)
        self.gates = Gates(shape)
        self.fc_bias = nn.Parameter(torch.zeros(fc_count))
        # Carriers measure zones from the zip3's centre or from the zip. Each has two curves: one for any parcel, and
        # one that grows with its billable weight.
        self.curve = nn.Parameter(torch.zeros(2, 1, len(self.distance_basis)))
        self.option_curve = nn.Parameter(torch.zeros(2, option_count, len(self.distance_basis)))
        self.zip_curve = nn.Parameter(torch.zeros(2, 1, len(self.distance_basis)))
        self.option_zip_curve = nn.Parameter(torch.zeros(2, option_count, len(self.distance_basis)))
        self.lane = nn.Parameter(torch.zeros(shape.zip3_count, fc_count))
        self.region = nn.Parameter(torch.zeros(shape.region_count, fc_count))
        self.option_region = nn.Parameter(torch.zeros(option_count, shape.region_count, fc_count))
        self.time = nn.Parameter(torch.zeros(len(time_basis), fc_count))
        self.option_time = nn.Parameter(torch.zeros(option_count, len(time_basis), fc_count))

    def compute_curves(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the curves from the zip3's centre and from the zip, each of shape (2, ship options, steps)."""
        zip3_weights = self.curve + self.option_curve
        return zip3_weights @ self.distance_basis, (self.zip_curve + self.option_zip_curve) @ self.distance_basis

    def compute_time_table(self) -> torch.Tensor:
        """Return shape (ship options, time slots, FC embeddings)."""
        return self.time_basis.T @ (self.time + self.option_time)

    def forward(self, pairs: Pairs) -> torch.Tensor:
        lines = pairs.lines
        option_index = lines.ship_option_index
        embedding_index = look_up(pairs.fcs.embedding_index, pairs.fc_index)
        weight_factor, flat_gate, lane_gate, region_gate, time_gate = map(pairs.expand, self.gates(lines))

        def look_up_fc(table: torch.Tensor, row_index: torch.Tensor) -> torch.Tensor:
            return look_up(table, pairs.expand(row_index * len(self.fc_bias)) + embedding_index)

        region_rows = option_index * len(self.region) + lines.region_index
        time_rows = option_index * TIME_SLOT_COUNT + lines.time_slot_index
        fc_scores = look_up_fc(self.lane, lines.zip3_index) * lane_gate
        fc_scores = fc_scores.addcmul(look_up_fc(self.region + self.option_region, region_rows), region_gate)
        fc_scores = fc_scores.addcmul(look_up_fc(self.compute_time_table(), time_rows), time_gate)

        scores = look_up(self.fc_bias, embedding_index) - _compute_log_distance(pairs.zip3_km)
        option_starts = pairs.expand(option_index * DISTANCE_STEP_COUNT)
        for km, (flat_curve, weight_curve) in zip((pairs.zip3_km, pairs.km), self.compute_curves(), strict=True):
            step_index = option_starts + _find_distance_steps(km)
            scores = scores.addcmul(look_up(flat_curve, step_index), flat_gate)
            scores = scores.addcmul(look_up(weight_curve, step_index), weight_factor)
        # An unknown FC has no lanes, regions or cut-off times of its own.
        return scores.addcmul(fc_scores, embedding_index.clamp(max=1).float())


def _compute_log_distance(km: torch.Tensor) -> torch.Tensor:
    return (km / MIN_KM).clamp_(min=1).log_()


def _find_distance_steps(km: torch.Tensor) -> torch.Tensor:
    steps = _compute_log_distance(km).mul_(DISTANCE_STEP_COUNT / math.log(MAX_KM / MIN_KM))
    return steps.clamp_(max=DISTANCE_STEP_COUNT - 1).int()


def build_ramps(step_count: int, widths: tuple[int, ...]) -> torch.Tensor:
    """Return a basis of shape (ramps, step_count). Wide ramps learn a trend quickly, and narrow ones an edge."""
    steps = torch.arange(step_count, dtype=torch.float32)
    ramps = [
        ((steps - start) / width).clamp(0, 1) * (width / widths[0]) ** 0.25
        for width in widths
        for start in range(0, step_count, width)
    ]
    return torch.stack(ramps)
