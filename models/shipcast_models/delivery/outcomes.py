"""What each mode would do for an order: its days, its cost, and whether history is any evidence for it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from shipcast_models.calibration import Residuals, fit_recent_offsets
from shipcast_models.delivery.day_bins import DayBins
from shipcast_models.delivery.fitting import Rows, fit, refit
from shipcast_models.delivery.networks import ByMode, Shape, Simulator
from shipcast_models.delivery.shipments import Features, Shipments

# Orders that go through the networks together, so that their activations stay in the CPU's cache.
_TILE = 1024
# A mode needs this many logged orders, and this chance of having been used for an order of the kind.
_FEWEST_ORDERS, _LEAST_CHANCE = 20, 0.02
# A value that never went by a mode bars it, if the mode's usual share would have been this many orders.
_TELLING_ABSENCE = 10
# The latest orders are divided into periods of equal size, and a calibration must hold for the next few.
MAX_CALIBRATION_ORDERS = 60_000
CALIBRATION_PERIOD_COUNT = 24
CALIBRATION_LEAD_PERIODS = 3
MIN_COST_DISPERSION = 1e-4


@dataclass(frozen=True)
class Outlook:
    """Orders x modes, and for `days` also x bins."""

    bins: DayBins
    days: np.ndarray
    cost: np.ndarray
    # The chance that the logged policy picks the mode.
    propensity: np.ndarray
    has_evidence: np.ndarray

    def on_time(self, promise: np.ndarray) -> np.ndarray:
        """`promise` is orders x 1, or orders x modes."""
        return (self.days * self.bins.up_to(promise, promise)).sum(axis=2).clip(0, 1)


class OutcomeModel(nn.Module):
    barred: torch.Tensor
    least_chance: torch.Tensor
    mean_cost: torch.Tensor
    # Shape (modes, bins). Added to the log probabilities of days, to match the latest orders.
    day_offsets: torch.Tensor

    def __init__(self, shape: Shape, bins: DayBins) -> None:
        super().__init__()
        self.bins = bins
        self.simulator = Simulator(shape, torch.from_numpy(bins.is_risky))
        self.cost, self.logged_policy = ByMode(shape), ByMode(shape)
        self.register_buffer("barred", torch.zeros(shape.vocabulary, shape.modes))
        self.register_buffer("least_chance", torch.zeros(shape.modes))
        self.register_buffer("mean_cost", torch.zeros(()))
        self.register_buffer("day_offsets", torch.zeros(bins.is_risky.shape))
        self.eval()

    def learn_days(self, train: Shipments, validation: Shipments, most_checks: int) -> None:
        _, (mode, observed) = self._build_day_rows(train.take(train.delivered))
        counts = torch.full(self.simulator.usual_days.shape, 0.1).index_add(0, mode, observed)
        self.simulator.usual_days.data.copy_(counts.log())
        fit(self.simulator, _days_loss, self._build_day_rows(train), self._build_day_rows(validation), most_checks)

    def learn_costs(self, train: Shipments, validation: Shipments, most_checks: int) -> None:
        train, validation = (some.take(~np.isnan(some.cost)) for some in (train, validation))
        if not train.cost.any():
            return
        self.mean_cost.fill_(train.cost.mean())
        train_rows = self._build_cost_rows(train)
        _, (mode, cost) = train_rows
        ones = torch.ones(len(self.least_chance))
        self.cost.usual.data.copy_((ones.index_add(0, mode, cost) / ones.index_add(0, mode, cost * 0 + 1)).log())
        validation_rows = self._build_cost_rows(validation) if len(validation) else train_rows
        fit(self.cost, _cost_loss, train_rows, validation_rows, most_checks)

    def learn_evidence(self, train: Shipments, validation: Shipments, most_checks: int) -> None:
        shares = np.bincount(train.mode, minlength=len(self.least_chance)) / len(train)
        self.logged_policy.usual.data.copy_(torch.from_numpy(np.log(shares + 1e-6)))
        fit(self.logged_policy, _mode_loss, _build_mode_rows(train), _build_mode_rows(validation), most_checks)
        self._count_evidence(train)

    def update(self, shipments: Shipments) -> None:
        """Refit on `shipments`, which are in time order and include later orders, and calibrate on the latest ones."""
        refit(self.simulator, _days_loss, self._build_day_rows(shipments))
        refit(self.logged_policy, _mode_loss, _build_mode_rows(shipments))
        if self.mean_cost:
            refit(self.cost, _cost_loss, self._build_cost_rows(shipments.take(~np.isnan(shipments.cost))))
        self._count_evidence(shipments)
        self.day_offsets.zero_()
        recent = shipments.take(slice(-MAX_CALIBRATION_ORDERS, None))
        outlook = self.outlook(recent.features)
        period_index = np.arange(len(recent)) * CALIBRATION_PERIOD_COUNT // len(recent)
        for mode in np.unique(recent.mode):
            rows = np.flatnonzero(recent.mode == mode)
            orders = recent.take(rows)
            offsets = _fit_day_offsets(outlook.days[rows, mode], self.bins.observed(orders), period_index[rows])
            self.day_offsets[mode] = torch.from_numpy(offsets)
            if self.mean_cost:
                self.cost.usual.data[mode] += _fit_cost_offset(
                    outlook.cost[rows, mode], orders.cost, period_index[rows]
                )

    def _build_day_rows(self, shipments: Shipments) -> Rows:
        return shipments.features, [*map(torch.from_numpy, (shipments.mode, self.bins.observed(shipments)))]

    def _build_cost_rows(self, shipments: Shipments) -> Rows:
        relative_cost = (shipments.cost / float(self.mean_cost)).astype(np.float32)
        return shipments.features, [torch.from_numpy(shipments.mode), torch.from_numpy(relative_cost)]

    def _count_evidence(self, shipments: Shipments) -> None:
        modes = len(self.least_chance)
        orders = np.bincount(shipments.mode, minlength=modes)
        shares = orders / len(shipments)
        cells = shipments.features.codes.numpy() * modes + shipments.mode[:, None]
        counts = np.bincount(cells.ravel(), minlength=self.barred.numel()).reshape(-1, modes)
        self.barred.copy_(torch.from_numpy((counts == 0) & (counts.sum(axis=1)[:, None] * shares >= _TELLING_ABSENCE)))
        least = np.where(orders >= _FEWEST_ORDERS, np.minimum(_LEAST_CHANCE, shares / 4), 2)
        self.least_chance.copy_(torch.from_numpy(least))

    @torch.inference_mode()
    def outlook(self, features: Features) -> Outlook:
        device = self.barred.device
        tile = 64 * _TILE if device.type == "cuda" else _TILE
        firsts = range(0, max(1, len(features.codes)), tile)
        parts = [self._tile(features.take(slice(first, first + tile)).to(device)) for first in firsts]
        return Outlook(self.bins, *(torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True)))

    def _tile(self, features: Features) -> tuple[torch.Tensor, ...]:
        modes = torch.arange(len(self.least_chance), device=self.barred.device)[None]
        propensity = self.logged_policy(features).softmax(dim=1)
        chance = propensity * (nn.functional.embedding_bag(features.codes, self.barred, mode="sum") == 0)
        # Some mode must ship it: failing evidence, the one that the logged policy is likeliest to pick.
        has_evidence = (chance >= self.least_chance) | (modes == (chance + 1e-9 * propensity).argmax(1, keepdim=True))
        cost = self.cost(features).exp() * self.mean_cost if self.mean_cost else torch.zeros_like(propensity)
        return (self.simulator(features, modes) + self.day_offsets).softmax(dim=2), cost, propensity, has_evidence


def _days_loss(network: nn.Module, features: Features, mode: torch.Tensor, observed: torch.Tensor) -> torch.Tensor:
    """The likelihood in place of the paper's squared error, which gives no distribution and cannot take censoring."""
    return -(network(features, mode[:, None])[:, 0] + observed.clamp(min=1e-30).log()).logsumexp(dim=1).mean()


def _cost_loss(network: nn.Module, features: Features, mode: torch.Tensor, cost: torch.Tensor) -> torch.Tensor:
    """The Poisson deviance, whose optimum is the mean, however skewed the costs are."""
    logs = network(features).gather(1, mode[:, None])[:, 0]
    return 10 * (logs.exp() - cost * logs).mean()


def _mode_loss(network: nn.Module, features: Features, mode: torch.Tensor) -> torch.Tensor:
    return cross_entropy(network(features), mode)


def _build_mode_rows(shipments: Shipments) -> Rows:
    return shipments.features, [torch.from_numpy(shipments.mode)]


def _fit_day_offsets(probabilities: np.ndarray, observed: np.ndarray, period_index: np.ndarray) -> np.ndarray:
    """Return one mode's offset for each bin. Both arrays have shape (orders, bins); see `DayBins.observed`."""
    # An order that is still on its way counts in each bin that remains possible, by the model's own probabilities.
    outcomes = (probabilities + 1e-30) * observed
    outcomes /= outcomes.sum(axis=1, keepdims=True).clip(1e-35)
    offsets = np.searchsorted(period_index, np.arange(CALIBRATION_PERIOD_COUNT + 1))
    residuals = Residuals.from_predictions(probabilities, outcomes, offsets)
    return fit_recent_offsets(residuals, (1.0,), CALIBRATION_LEAD_PERIODS)[0]


def _fit_cost_offset(expected_costs: np.ndarray, costs: np.ndarray, period_index: np.ndarray) -> float:
    """Return the log of one mode's latest costs over the model's, as after a rise in rates."""
    ratios = costs / expected_costs
    is_known = ~np.isnan(ratios)
    if is_known.sum() < _FEWEST_ORDERS:
        return 0.0
    dispersion = ratios[is_known].var() + MIN_COST_DISPERSION
    gradients, curvatures = (
        np.bincount(period_index[is_known], values, CALIBRATION_PERIOD_COUNT) / dispersion
        for values in (ratios[is_known] - 1, np.ones(is_known.sum()))
    )
    residuals = Residuals(gradients[:, None], curvatures[:, None, None])
    return float(np.log1p(fit_recent_offsets(residuals, (1.0,), CALIBRATION_LEAD_PERIODS)[0][0]))
