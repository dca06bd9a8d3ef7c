"""A trained router: the network, and the corrections that are fitted to its residuals."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from shipcast_models.calibration import Residuals, fit_recent_offsets
from shipcast_models.inference.availability import average_probabilities
from shipcast_models.inference.candidates import Candidates
from shipcast_models.inference.line_encoder import ITEM_KEYS, UNKNOWN
from shipcast_models.routing.affinity import Affinity, fit_affinities, get_hashes
from shipcast_models.routing.availability import Availability
from shipcast_models.routing.examples import Examples, add_state_scores, score_examples
from shipcast_models.routing.network import NetworkShape, RoutingNetwork
from shipcast_models.routing.pairs import Pairs, look_up
from shipcast_models.routing.training import Trainer

# The corrections are fitted on the latest lines that make this many (line, FC) cells.
MAX_CORRECTION_CELLS = 30_000_000
MAX_SHARE_DAYS = 56
# The calibration holds a matrix of FCs x FCs for each day.
MAX_CURVATURE_CELLS = 8_000_000
SHARE_DECAYS = (0.5, 0.7, 0.85, 0.95, 1.0)
SHARE_LEAD_DAYS = 14


@dataclass(frozen=True)
class ShareCalibration:
    """Score offsets by FC embedding that match the latest days' shares. They shrink by `decay` for each later day."""

    offsets: torch.Tensor
    decay: torch.Tensor
    last_day: torch.Tensor

    @classmethod
    def create_neutral(cls, embedding_count: int) -> "ShareCalibration":
        return cls(torch.zeros(embedding_count), torch.tensor(0.0), torch.tensor(0))

    @classmethod
    def fit(cls, examples: Examples, scores: torch.Tensor, embedding_count: int) -> "ShareCalibration":
        day_index = examples.day_index.cpu().numpy()
        day_count = min(MAX_SHARE_DAYS, MAX_CURVATURE_CELLS // examples.fc_count**2)
        days = np.arange(max(day_index[0], day_index[-1] + 1 - day_count), day_index[-1] + 2)
        outcomes = examples.chosen_fc_index.cpu().numpy()[:, None] == np.arange(examples.fc_count)
        probabilities = scores.softmax(dim=1).cpu().numpy()
        residuals = Residuals.from_predictions(probabilities, outcomes, np.searchsorted(day_index, days))
        fc_offsets, decay = fit_recent_offsets(residuals, SHARE_DECAYS, SHARE_LEAD_DAYS)
        offsets = torch.zeros(embedding_count)
        offsets[examples.fcs.embedding_index.cpu()] = torch.from_numpy(fc_offsets).float()
        offsets[UNKNOWN] = 0
        return cls(offsets, torch.tensor(decay), torch.tensor(examples.first_day + int(day_index[-1])))

    def compute_scores(self, epoch_days: torch.Tensor, embedding_index: torch.Tensor) -> torch.Tensor:
        """Return scores of shape (days, fcs). Days that training saw need no correction."""
        lead_days = epoch_days - self.last_day
        scales = torch.where(lead_days > 0, self.decay ** lead_days.clamp(min=1), 0)
        return scales.unsqueeze(1) * self.offsets[embedding_index]


@dataclass(frozen=True)
class Router:
    """All of its tensors are on the CPU."""

    network: RoutingNetwork
    affinities: dict[str, Affinity]
    availability: Availability
    share_calibration: ShareCalibration

    @classmethod
    def from_network(cls, network: RoutingNetwork) -> "Router":
        """Wrap a network with no corrections."""
        fc_count = network.shape.fc_count
        return cls(network, {}, Availability.create_certain(fc_count), ShareCalibration.create_neutral(fc_count))

    @classmethod
    def fit(cls, trainer: Trainer, examples: Examples) -> "Router":
        """Copy the trainer's network, and fit the corrections on `examples`, which are on the trainer's device."""
        network = trainer.network
        embedding_count = network.shape.fc_count
        recent = examples.take(slice(-(MAX_CORRECTION_CELLS // examples.fc_count), None))
        scores = score_examples(network, recent)
        state_scores = add_state_scores(network, recent, scores)
        router = replace(
            cls.from_network(copy.deepcopy(network).cpu()),
            availability=Availability.fit(recent, scores, state_scores, embedding_count),
        )
        # The other corrections would pull each FC's share back from its target.
        if trainer.config.node_lambda:
            return router
        line_weights = trainer.recency.compute_weights(len(examples), network.device)[-len(recent) :]
        affinities = fit_affinities(recent, state_scores, line_weights.float(), embedding_count)
        return replace(
            router,
            affinities={key: affinity.to("cpu") for key, affinity in affinities.items()},
            # Without the affinities, whose residuals on their own lines are biased towards the busiest FC.
            share_calibration=ShareCalibration.fit(recent, state_scores, embedding_count),
        )

    @torch.no_grad()
    def score_pairs(self, pairs: Pairs) -> torch.Tensor:
        """Return the part of each pair's score that depends on no date, stock or basket."""
        scores = self.network(pairs)
        for key, affinity in self.affinities.items():
            row_starts = affinity.find_rows(get_hashes(pairs.lines, key)).int() * self.network.shape.fc_count
            embedding_index = look_up(pairs.fcs.embedding_index, pairs.fc_index)
            scores += look_up(affinity.scores, pairs.expand(row_starts) + embedding_index)
        return scores

    @torch.no_grad()
    def score_days(
        self, epoch_days: torch.Tensor, embedding_index: torch.Tensor, conditions: torch.Tensor
    ) -> torch.Tensor:
        """Return the part of the score that depends on the date and the FC alone, in shape (days, fcs)."""
        share_scores = self.share_calibration.compute_scores(epoch_days, embedding_index)
        return share_scores + self.network.compute_condition_scores(conditions)

    @torch.no_grad()
    def predict(self, examples: Examples) -> torch.Tensor:
        """Return log probabilities of shape (lines, fcs) as a forecast without feedback does: states are unknown."""
        pairs = examples.build_pairs()
        is_candidate = (examples.states > 0).numpy()
        embedding_index = examples.fcs.embedding_index
        epoch_days = examples.first_day + torch.arange(len(examples.conditions))
        scores = examples.scatter_scores(pairs, self.score_pairs(pairs))
        scores += self.score_days(epoch_days, embedding_index, examples.conditions).index_select(0, examples.day_index)
        scores += look_up(self.network.compute_stock_scores(), examples.stock_levels.int())
        scores += look_up(self.network.compute_basket_scores(), examples.basket_codes.int())
        probabilities = average_probabilities(
            self.availability.select_fcs(embedding_index),
            *Candidates.from_mask(is_candidate),
            scores.double().softmax(dim=1).numpy()[is_candidate],
            examples.stock_levels.numpy()[is_candidate],
            examples.lines.time_slot_index.numpy(),
        )
        return examples.scatter_scores(pairs, torch.from_numpy(probabilities).clamp(min=1e-300).log().float())

    def to_tensors(self) -> dict[str, torch.Tensor]:
        parts = {
            "network": self.network.state_dict(),
            "availability": vars(self.availability),
            "share_calibration": vars(self.share_calibration),
            **{f"affinities.{key}": vars(affinity) for key, affinity in self.affinities.items()},
        }
        return {f"{prefix}.{name}": tensor for prefix, part in parts.items() for name, tensor in part.items()}

    @classmethod
    def from_tensors(cls, shape: NetworkShape, tensors: Mapping[str, torch.Tensor]) -> "Router":
        def select_part(prefix: str) -> dict[str, torch.Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        network = RoutingNetwork(shape)
        network.load_state_dict(select_part("network."))
        affinity_parts = {key: select_part(f"affinities.{key}.") for key in ITEM_KEYS}
        return cls(
            network=network,
            affinities={key: Affinity(**part) for key, part in affinity_parts.items() if part},
            availability=Availability(**select_part("availability.")),
            share_calibration=ShareCalibration(**select_part("share_calibration.")),
        )
