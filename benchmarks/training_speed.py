"""Time the routing model's training on one device, from simulated lines in memory to the router that is stored."""

import argparse
import time

import numpy as np
import torch

from shipcast.routing.training import train_stages
from shipcast.routing.training_set import Splits
from shipcast_models.inference.distance import EARTH_RADIUS_KM, unit_vectors
from shipcast_models.inference.line_encoder import TIME_SLOT_COUNT, WEIGHT_BAND_COUNT
from shipcast_models.routing.evaluation import Predictions
from shipcast_models.routing.examples import Examples
from shipcast_models.routing.network import NetworkShape
from shipcast_models.routing.pairs import Fcs, Lines
from shipcast_models.routing.training import TrainingConfig

FC_COUNT = 40
ZIP3_COUNT = 900
REGION_COUNT = 48
SKU_COUNT = 20_000
DAY_COUNT = 91
SHIP_OPTION_COUNT = 3
LINE_FEATURE_COUNT = 12
CANDIDATE_FRACTION = 0.6
TEST_LINE_COUNT = 200_000


def simulate_examples(line_count, seed):
    """Return lines routed by a logit on zones, weight, lane contracts and cut-off times, and its own NLL by line."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    zip3_points, fc_points = (
        torch.from_numpy(unit_vectors(random.uniform(28, 47, count), random.uniform(-122, -72, count)))
        for count in (ZIP3_COUNT, FC_COUNT)
    )
    zip3_index, option_index, time_slot_index, sku_index = (
        torch.randint(count, (line_count,), dtype=torch.int32)
        for count in (ZIP3_COUNT, SHIP_OPTION_COUNT, TIME_SLOT_COUNT, SKU_COUNT)
    )
    features = torch.randn(SKU_COUNT, LINE_FEATURE_COUNT)[sku_index]
    log_weights = features[:, 2]
    zones = torch.bucketize(EARTH_RADIUS_KM * torch.cdist(zip3_points, fc_points), 80 * 1.8 ** torch.arange(7))
    lane_scores = 3 * torch.rand(zones.shape) * (torch.rand(zones.shape) < 0.15) + torch.randn(FC_COUNT)
    scores = lane_scores[zip3_index] - zones[zip3_index] * (1.5 + option_index + 0.5 * log_weights.exp())[:, None]
    scores -= 4 * (time_slot_index[:, None] >= torch.randint(24, 40, (FC_COUNT,)))
    is_candidate = torch.rand(line_count, FC_COUNT) < CANDIDATE_FRACTION
    log_probabilities = scores.masked_fill_(~is_candidate, -torch.inf).log_softmax(dim=1)
    chosen_fc_index = torch.multinomial(log_probabilities.exp(), 1)
    zeros = torch.zeros(line_count, FC_COUNT, dtype=torch.uint8)
    fc_numbers = torch.arange(1, FC_COUNT + 1, dtype=torch.int32)
    examples = Examples(
        lines=Lines(
            features=features,
            point=zip3_points[zip3_index],
            zip3_point=zip3_points[zip3_index],
            region_code=zip3_index % REGION_COUNT + 1,
            region_index=zip3_index % REGION_COUNT + 1,
            zip3_index=zip3_index + 1,
            ship_option_index=option_index + 1,
            time_slot_index=time_slot_index,
            weight_band_index=((log_weights + 3) * WEIGHT_BAND_COUNT / 6).clamp(0, WEIGHT_BAND_COUNT - 1).int(),
            item_hashes=sku_index[:, None] * torch.tensor([0, 1, 0, 1]),
        ),
        fcs=Fcs(fc_points[:, :2].clone(), fc_points, fc_numbers, fc_numbers),
        states=is_candidate.byte(),
        stock_levels=zeros,
        basket_codes=zeros,
        chosen_fc_index=chosen_fc_index[:, 0],
        units=torch.ones(line_count),
        day_index=(torch.arange(line_count) * DAY_COUNT // line_count).int(),
        first_day=20_000,
        conditions=torch.zeros(DAY_COUNT, FC_COUNT, 2),
    )
    return examples, -log_probabilities.gather(1, chosen_fc_index)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=5_000_000)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    examples, true_losses = simulate_examples(arguments.lines + TEST_LINE_COUNT, arguments.seed)
    splits = Splits(*np.split(np.arange(arguments.lines), [int(arguments.lines * edge) for edge in (0.75, 0.85)]))
    vocabulary_sizes = (count + 1 for count in (SHIP_OPTION_COUNT, REGION_COUNT, ZIP3_COUNT, FC_COUNT))
    config = TrainingConfig(NetworkShape(LINE_FEATURE_COUNT, 2, *vocabulary_sizes, (32, 16)), device=arguments.device)

    start = time.perf_counter()
    router = train_stages(config, examples.take(slice(arguments.lines)).to(arguments.device), splits).after_test
    seconds = time.perf_counter() - start
    nll = -Predictions.from_predictor(router.predict, examples.take(slice(arguments.lines, None))).log_likelihood.mean()
    true_nll = true_losses[arguments.lines :].mean()
    print(
        f"{arguments.device}: {arguments.lines:,} lines in {seconds:.1f} s; NLL {nll:.4f}, the truth's {true_nll:.4f}"
    )


if __name__ == "__main__":
    main()
