"""Score (line, FC) pairs without torch. A property test holds this equal to `RoutingNetwork`.

Pairs go through in chunks that stay in the CPU's cache. The layers use explicit vectors that assume no particular
processor.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shipcast_models.inference.candidates import Candidates, split_into_chunks
from shipcast_models.inference.compilation import compile_function
from shipcast_models.inference.elementary import compute_exp, compute_log, convert_chord_to_km
from shipcast_models.inference.line_encoder import TIME_SLOT_COUNT, UNKNOWN
from shipcast_models.inference.vectors import (
    LANE_COUNT,
    add,
    apply_relu,
    broadcast,
    compute_dot,
    load_vector,
    multiply_add,
    store_vector,
)
from shipcast_models.inference.weights import (
    DISTANCE_STEP_COUNT,
    MAX_KM,
    MAX_LOG_WEIGHT_FACTOR,
    MIN_KM,
    PairWeights,
    ScoringWeights,
)

PAIRS_PER_CHUNK = 16_384
PAIRS_PER_TILE = 48
# Keeps a poor candidate's weight above zero, for the day when it is the last one left.
MIN_RELATIVE_SCORE = np.float32(-400)
STEPS_PER_LOG_KM = np.float32(DISTANCE_STEP_COUNT / math.log(MAX_KM / MIN_KM))
FASTMATH_FLAGS = {"reassoc", "nsz", "contract", "arcp", "nnan", "ninf"}
ONE = np.float32(1)


class Scored(NamedTuple):
    """One value for each pair."""

    # exp(score), with each line's best candidate at 1. A softmax over any of a line's candidates is a share of these.
    weight: np.ndarray
    km: np.ndarray
    in_region: np.ndarray
    score: np.ndarray


class _LineTerms(NamedTuple):
    """Everything about a line that its pairs share. The `*_rows` select rows of the tables in `PairWeights`."""

    points: np.ndarray
    zip3_points: np.ndarray
    region_codes: np.ndarray
    first_layer: np.ndarray
    gates: np.ndarray
    curve_rows: np.ndarray
    lane_rows: np.ndarray
    region_rows: np.ndarray
    time_rows: np.ndarray
    affinity_rows: np.ndarray


def score_candidates(
    weights: ScoringWeights,
    lines: Mapping[str, np.ndarray],
    candidates: Candidates,
    fc_scores: np.ndarray,
    stored_scores: np.ndarray | None = None,
) -> Scored:
    """Score `lines`, from `LineEncoder.encode`. `fc_scores`, float32 of shape (fcs,), is added to each FC's pairs.

    With `stored_scores`, the `score` of an earlier call, the network does not run.
    """
    terms = _compute_line_terms(weights, lines)
    pair_weights = weights.pair_weights._replace(fc_bias=weights.pair_weights.fc_bias + fc_scores)
    offsets, fc_index = candidates
    scored = Scored(*(np.empty(len(fc_index), dtype) for dtype in (np.float64, np.float32, np.bool_, np.float32)))
    for line_slice in split_into_chunks(np.diff(offsets), PAIRS_PER_CHUNK):
        pairs = slice(offsets[line_slice.start], offsets[line_slice.stop])
        chunk = (offsets[line_slice.start : line_slice.stop + 1] - pairs.start, fc_index[pairs], line_slice.start)
        logs = _measure_pairs(pair_weights, terms, *chunk, scored.km[pairs], scored.in_region[pairs])
        if stored_scores is None:
            scores = _apply_layers(pair_weights, terms, *chunk, scored.km[pairs], scored.in_region[pairs], logs[0])
            _add_tables(pair_weights, terms, *chunk, logs[1], logs[2], scores)
        scored.score[pairs] = scores if stored_scores is None else stored_scores[pairs]
        _exponentiate(scored.score[pairs], scored.weight[pairs])
    return scored


def _compute_line_terms(weights: ScoringWeights, lines: Mapping[str, np.ndarray]) -> _LineTerms:
    option_index = lines["ship_option_index"]
    first_layer = lines["features"] @ weights.line_layer
    first_layer += weights.line_bias.take(option_index, axis=0)
    gate_hidden = lines["features"] @ weights.gate_layer
    gate_hidden += weights.gate_bias.take(option_index, axis=0)
    logits = weights.gate_output.T @ np.maximum(gate_hidden, 0, out=gate_hidden).T
    logits += weights.gate_steps.take(lines["weight_band_index"], axis=0).T
    gates = np.vstack([np.exp(logits[:1].clip(max=MAX_LOG_WEIGHT_FACTOR)), 2 / (1 + np.exp(-logits[1:].clip(-80)))])
    affinity_rows = np.empty((len(weights.affinity_hashes), len(option_index)), np.int32)
    first_row = 0
    for rows, (column, known_hashes) in zip(affinity_rows, weights.affinity_hashes.items(), strict=True):
        hashes = lines["item_hashes"][:, column]
        positions = np.searchsorted(known_hashes, hashes).clip(max=len(known_hashes) - 1)
        rows[:] = first_row + np.where(known_hashes[positions] == hashes, positions + 1, UNKNOWN)
        first_row += len(known_hashes) + 1
    return _LineTerms(
        points=lines["point"],
        zip3_points=lines["zip3_point"],
        region_codes=lines["region_code"],
        first_layer=first_layer,
        gates=gates,
        curve_rows=option_index * DISTANCE_STEP_COUNT,
        lane_rows=lines["zip3_index"],
        region_rows=option_index * weights.region_count + lines["region_index"],
        time_rows=option_index * TIME_SLOT_COUNT + lines["time_slot_index"],
        affinity_rows=affinity_rows,
    )


@compile_function(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _measure_pairs(
    weights: PairWeights,
    terms: _LineTerms,
    offsets: np.ndarray,
    fc_index: np.ndarray,
    first_line: int,
    km: np.ndarray,
    in_region: np.ndarray,
) -> np.ndarray:
    """Fill `km` and `in_region`. Return three logs of distance in shape (3, pairs): for the MLP, the zip and zip3."""
    logs = np.empty((3, len(km)), np.float32)
    mlp_logs, zip_logs, zip3_logs = logs[0], logs[1], logs[2]
    fc_points, fc_region_codes = weights.fc_points, weights.fc_region_codes
    points, zip3_points, region_codes = terms.points, terms.zip3_points, terms.region_codes
    for row in range(len(offsets) - 1):
        line = first_line + row
        x, y, z = points[line, 0], points[line, 1], points[line, 2]
        zip3_x, zip3_y, zip3_z = zip3_points[line, 0], zip3_points[line, 1], zip3_points[line, 2]
        region_code = -1 if region_codes[line] == UNKNOWN else region_codes[line]
        for pair in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            fc = np.uint32(fc_index[pair])
            fc_x, fc_y, fc_z = fc_points[fc, 0], fc_points[fc, 1], fc_points[fc, 2]
            km[pair] = (x - fc_x) * (x - fc_x) + (y - fc_y) * (y - fc_y) + (z - fc_z) * (z - fc_z)
            dx, dy, dz = zip3_x - fc_x, zip3_y - fc_y, zip3_z - fc_z
            zip3_logs[pair] = dx * dx + dy * dy + dz * dz
            in_region[pair] = fc_region_codes[fc] == region_code
    for index in range(len(km)):
        km[index] = convert_chord_to_km(km[index])
    for index in range(len(km)):
        zip3_logs[index] = compute_log(max(convert_chord_to_km(zip3_logs[index]) * np.float32(1 / MIN_KM), ONE))
    for index in range(len(km)):
        mlp_logs[index] = compute_log(km[index] + np.float32(MIN_KM))
    for index in range(len(km)):
        zip_logs[index] = compute_log(max(km[index] * np.float32(1 / MIN_KM), ONE))
    return logs


@compile_function(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _apply_layers(
    weights: PairWeights,
    terms: _LineTerms,
    offsets: np.ndarray,
    fc_index: np.ndarray,
    first_line: int,
    km: np.ndarray,
    in_region: np.ndarray,
    log_km: np.ndarray,
) -> np.ndarray:
    """Return the MLP's score of each pair."""
    line_layer, fc_layer, distance_layer = terms.first_layer, weights.fc_layer, weights.distance_layer
    second_layer, second_bias, output_layer = weights.second_layer, weights.second_bias, weights.output_layer
    first_size, second_size = second_layer.shape
    fc_count = len(weights.fc_bias)
    scores = np.zeros(len(km) + PAIRS_PER_TILE, np.float32)
    hidden = np.zeros(PAIRS_PER_TILE * first_size, np.float32)
    row = 0
    for start in range(0, len(km), PAIRS_PER_TILE):
        for column in range(min(PAIRS_PER_TILE, len(km) - start)):
            pair = np.uint64(start + column)
            while offsets[np.uint64(row + 1)] <= start + column:
                row += 1
            line_start = (first_line + row) * first_size
            fc_start = (fc_index[pair] + fc_count * in_region[pair]) * first_size
            scaled_km = broadcast(km[pair] * np.float32(1e-3) - ONE)
            scaled_log_km = broadcast(log_km[pair] - np.float32(6))
            for unit in range(0, first_size, LANE_COUNT):
                total = add(load_vector(line_layer, line_start + unit), load_vector(fc_layer, fc_start + unit))
                total = multiply_add(scaled_km, load_vector(distance_layer, unit), total)
                total = multiply_add(scaled_log_km, load_vector(distance_layer, first_size + unit), total)
                store_vector(hidden, column * first_size + unit, apply_relu(total))
        for unit in range(0, second_size, LANE_COUNT):
            bias = load_vector(second_bias, unit)
            output_weights = load_vector(output_layer, unit)
            # Six pairs share each load of weights, and their sums hide each other's latency.
            for column in range(0, PAIRS_PER_TILE, 6):
                sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = bias
                for source in range(first_size):
                    row_weights = load_vector(second_layer, source * second_size + unit)
                    index = column * first_size + source
                    sum_0 = multiply_add(broadcast(hidden[np.uint64(index)]), row_weights, sum_0)
                    sum_1 = multiply_add(broadcast(hidden[np.uint64(index + first_size)]), row_weights, sum_1)
                    sum_2 = multiply_add(broadcast(hidden[np.uint64(index + 2 * first_size)]), row_weights, sum_2)
                    sum_3 = multiply_add(broadcast(hidden[np.uint64(index + 3 * first_size)]), row_weights, sum_3)
                    sum_4 = multiply_add(broadcast(hidden[np.uint64(index + 4 * first_size)]), row_weights, sum_4)
                    sum_5 = multiply_add(broadcast(hidden[np.uint64(index + 5 * first_size)]), row_weights, sum_5)
                scores[np.uint64(start + column)] += compute_dot(apply_relu(sum_0), output_weights)
                scores[np.uint64(start + column + 1)] += compute_dot(apply_relu(sum_1), output_weights)
                scores[np.uint64(start + column + 2)] += compute_dot(apply_relu(sum_2), output_weights)
                scores[np.uint64(start + column + 3)] += compute_dot(apply_relu(sum_3), output_weights)
                scores[np.uint64(start + column + 4)] += compute_dot(apply_relu(sum_4), output_weights)
                scores[np.uint64(start + column + 5)] += compute_dot(apply_relu(sum_5), output_weights)
    return scores[: len(km)]


@compile_function(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _add_tables(
    weights: PairWeights,
    terms: _LineTerms,
    offsets: np.ndarray,
    fc_index: np.ndarray,
    first_line: int,
    zip_logs: np.ndarray,
    zip3_logs: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the table terms to `scores`, and subtract each line's best score."""
    zip_curves, zip3_curves, fc_bias = weights.zip_curves, weights.zip3_curves, weights.fc_bias
    lane_scores, region_scores, time_scores = weights.lane_scores, weights.region_scores, weights.time_scores
    affinity_scores, affinity_rows, gates = weights.affinity_scores, terms.affinity_rows, terms.gates
    last_step = np.float32(DISTANCE_STEP_COUNT - 1)
    for row in range(len(offsets) - 1):
        line = first_line + row
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        for table_index in range(len(affinity_rows)):
            affinity_row = np.uint32(affinity_rows[table_index, line])
            for pair in range(start, stop):
                scores[pair] += affinity_scores[affinity_row, np.uint32(fc_index[pair])]
        weight_factor, flat_gate = gates[0, line], gates[1, line]
        lane_gate, region_gate, time_gate = gates[2, line], gates[3, line], gates[4, line]
        curve_row, lane_row = np.uint32(terms.curve_rows[line]), np.uint32(terms.lane_rows[line])
        region_row, time_row = np.uint32(terms.region_rows[line]), np.uint32(terms.time_rows[line])
        best_score = np.float32(-1e30)
        for pair in range(start, stop):
            fc = np.uint32(fc_index[pair])
            zip_step = curve_row + np.uint32(min(zip_logs[pair] * STEPS_PER_LOG_KM, last_step))
            zip3_step = curve_row + np.uint32(min(zip3_logs[pair] * STEPS_PER_LOG_KM, last_step))
            score = scores[pair] + fc_bias[fc] - zip3_logs[pair]
            score += flat_gate * (zip_curves[zip_step, 0] + zip3_curves[zip3_step, 0])
            score += weight_factor * (zip_curves[zip_step, 1] + zip3_curves[zip3_step, 1])
            score += lane_gate * lane_scores[lane_row, fc] + region_gate * region_scores[region_row, fc]
            score += time_gate * time_scores[time_row, fc]
            scores[pair] = score
            best_score = max(best_score, score)
        for pair in range(start, stop):
            scores[pair] = max(scores[pair] - best_score, MIN_RELATIVE_SCORE)


@compile_function(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _exponentiate(scores: np.ndarray, pair_weights: np.ndarray) -> None:
    for index in range(len(scores)):
        pair_weights[index] = compute_exp(scores[index])
