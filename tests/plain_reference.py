"""The model's probabilities for one order at a time, in float64, from its stored weights and none of its code."""

import math

import numpy as np

from small_network import FCS, ITEMS, KM, ZIPS


def compute_probabilities(model, order, candidates):
    """For a model with no affinities, share calibration, stock preference or rates of unavailability."""
    weights = {name: tensor.double().numpy() for name, tensor in model.router.network.state_dict().items()}
    scores = np.array([_compute_score(weights, model.card.encoder, order, fc) for fc in candidates])
    return dict(zip(candidates, np.exp(scores) / np.exp(scores).sum(), strict=True))


def _evaluate_ramps(step, step_count, widths):
    return [
        min(max((step - start) / width, 0), 1) * (width / widths[0]) ** 0.25
        for width in widths
        for start in range(0, step_count, width)
    ]


def _compute_score(weights, encoder, order, fc):
    def standardize(values):
        columns = zip(values, encoder.means, encoder.stds, strict=False)
        return np.array([(value - mean) / std if std else 0 for value, mean, std in columns]).clip(-6, 6)

    def apply_layer(name, values):
        return weights[f"{name}.weight"] @ values + weights.get(f"{name}.bias", 0)

    zips = ZIPS.set_index("zip")
    item = ITEMS.set_index("sku").loc[order.sku]
    destination = zips.loc[order.zip]
    origin = zips.loc[FCS.set_index("fc").zip[fc]]
    km = KM.loc[order.zip, fc]
    sides = sorted([item.length, item.width, item.height], reverse=True)
    logs = np.log([item.weight, *sides, math.prod(sides), order.units])
    angle = order.order_time.hour * math.pi / 12
    line = standardize([destination.lat, destination.lon, *logs, item.hazmat, 0, math.sin(angle), math.cos(angle)])
    option_index = encoder.ship_options.index(order.ship_option.upper()) + 1
    fc_index = encoder.fcs.index(fc.upper()) + 1
    hidden = apply_layer("mlp.line", line) + apply_layer("mlp.fc", standardize([origin.lat, origin.lon]))
    hidden += weights["mlp.ship_option_embedding"][option_index] + weights["mlp.fc_embedding"][fc_index]
    hidden += (
        np.array([km / 1000 - 1, math.log(km + 20) - 6, destination.region == origin.region]) @ weights["mlp.pair"]
    )
    score = apply_layer("mlp.second", hidden.clip(0)).clip(0) @ weights["mlp.output"]

    weight_z_score = (math.log(item.weight * order.units) - encoder.means[2]) / encoder.stds[2]
    weight_band = min(max(math.floor(32 + weight_z_score * 64 / 6), 0), 63)
    gate_hidden = apply_layer("terms.gates.hidden", line) + weights["terms.gates.ship_option_embedding"][option_index]
    gate_logits = apply_layer("terms.gates.output", gate_hidden.clip(0))
    gate_logits += 0.3 * (_evaluate_ramps(weight_band, 64, (16, 4, 1)) @ weights["terms.gates.weight_steps"])
    gates = [math.exp(min(gate_logits[0], 4)), *(2 / (1 + np.exp(-gate_logits[1:])))]

    # Each zip here is alone in its zip3, and so is its centre.
    log_distance = math.log(max(km / 20, 1))
    distance_ramps = _evaluate_ramps(int(log_distance * 256 / math.log(300)), 256, (32, 8, 1))
    curves = (weights["terms.curve"] + weights["terms.zip_curve"])[:, 0]
    curves += (weights["terms.option_curve"] + weights["terms.option_zip_curve"])[:, option_index]
    flat, by_weight = curves @ distance_ramps
    lane = weights["terms.lane"][encoder.zip3s.index(order.zip[:3]) + 1, fc_index]
    regions = weights["terms.region"] + weights["terms.option_region"][option_index]
    region = regions[encoder.regions.index(destination.region.upper()) + 1, fc_index]
    time_ramps = [1, *_evaluate_ramps(2 * order.order_time.hour + order.order_time.minute // 30, 48, (8, 1))]
    time = time_ramps @ (weights["terms.time"] + weights["terms.option_time"][option_index])[:, fc_index]
    terms = np.dot(gates, [by_weight, flat, lane, region, time])
    return score + terms + weights["terms.fc_bias"][fc_index] - log_distance
