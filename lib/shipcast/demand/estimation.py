"""Estimate the components' variances, the level shifts and the outlier weights of a daily series.

The model is a generalized linear mixed model with a log link, so it describes mean units and accepts zeros. Each
iteration linearizes the link (penalized quasi-likelihood) and takes one average-information Newton step on the log
variances, under a log-normal prior.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from shipcast.demand.components import Component, Role
from shipcast.demand.gaussian_process import GaussianProcess
from shipcast.demand.level_shifts import LevelShift, build_shift_components, find_level_shifts

# Short series are cheap to iterate on. The limit for long ones bounds the run time.
MAX_ITERATIONS = 14
MIN_ITERATIONS = 7
ITERATION_BUDGET_DAYS = 9000
CONVERGENCE_TOLERANCE = 0.1
PRIOR_LOG_SCALE = 2.5
MAX_LOG_STEP = 2.0
# The components' prior variances hold at this noise scale, and shrink with it below. The level's also grow.
REFERENCE_NOISE_SCALE = 0.08
MAX_LEVEL_PRIOR_SCALE = 2.5
# The variance of a count per unit of its mean: Poisson, with a margin for sampling error.
COUNTING_VARIANCE = 1.3
LARGE_START_VARIANCE = 0.2
NOISE_PRIOR_FRACTIONS = (0.4, 0.4, 0.5)
MIN_NOISE_VARIANCE = 1e-5
OUTLIER_SCORE = 2.5
MAX_LINEAR_SCORE = 6.0
FIRST_SHIFT_ITERATION = 2


@dataclass(frozen=True)
class FittedModel:
    """A fitted series.

    Attributes:
        process: The posterior of log units minus `log_offset`.
        log_offset: The centre of log units.
        noise_coefficients: Shape (3,). The weights of `_build_noise_basis`.
    """

    process: GaussianProcess
    log_offset: float
    noise_coefficients: np.ndarray

    def compute_noise_variances(self, expected_units: np.ndarray, is_special: np.ndarray) -> np.ndarray:
        """Return the relative variance of independent noise on days with `expected_units`."""
        basis = _build_noise_basis(expected_units / np.exp(self.log_offset), is_special)
        return self.noise_coefficients @ basis + MIN_NOISE_VARIANCE


def fit_model(
    components: dict[str, Component],
    days: np.ndarray,
    units: np.ndarray,
    baseline: np.ndarray,
    noise_scale: float,
    *,
    is_special: np.ndarray,
) -> FittedModel:
    """Fit the components. Every array has shape (days,), like the components.

    Args:
        components: The priors.
        days: Consecutive epoch days.
        units: NaN where there is no observation.
        baseline: Rough expected units, positive on observed days.
        noise_scale: A rough standard deviation of log units.
        is_special: Holidays and peaks, which have noise of their own.
    """
    indices = np.flatnonzero(np.isfinite(units))
    log_offset = float(np.log(units[indices].mean()))
    observed = units[indices] / np.exp(log_offset)
    # Precise data starts from the observations, and noisy data from the baseline.
    baseline_weight = np.clip(noise_scale, 0.02, 1)
    means = (1 - baseline_weight) * observed + baseline_weight * baseline[indices] / np.exp(log_offset)

    names = [name for name, component in components.items() if not component.is_fixed]
    log_priors, log_variances = _initialize_log_variances(
        [components[name] for name in names], noise_scale, float(np.exp(log_offset))
    )
    outlier_multipliers = np.ones(len(indices))
    shifts: list[LevelShift] = []
    iteration_count = int(np.clip(ITERATION_BUDGET_DAYS // len(indices), MIN_ITERATIONS, MAX_ITERATIONS))
    is_converged = False

    for iteration in range(iteration_count + 1):
        variances = {name: component.prior_variance for name, component in components.items()}
        variances |= dict(zip(names, np.exp(log_variances), strict=False))
        noise_coefficients = np.exp(log_variances[len(names) :])
        noise_terms = noise_coefficients[:, None] * _build_noise_basis(means, is_special[indices])
        noise_variances = noise_terms.sum(axis=0) + MIN_NOISE_VARIANCE
        process = GaussianProcess(
            components=components,
            variances=variances,
            day_count=len(units),
            indices=indices,
            response=_linearize(observed, means, noise_variances),
            noise_variances=noise_variances * outlier_multipliers,
        )
        if is_converged or iteration == iteration_count:
            break

        precision = process.compute_precision()
        log_step = _compute_newton_step(
            process, precision, names, noise_terms * outlier_multipliers, log_variances - log_priors
        )
        log_variances += log_step
        means = np.exp(process.response - process.noise_variances * process.dual_weights)
        outlier_multipliers = _compute_outlier_multipliers(process, precision, observed, noise_variances)
        new_shifts = []
        if FIRST_SHIFT_ITERATION <= iteration < iteration_count - 1:
            new_shifts = find_level_shifts(process, precision, days, shifts)
        if new_shifts:
            shifts += new_shifts
            components = components | build_shift_components(days, shifts)
            # The other components had grown to absorb the shifts.
            is_level = np.array([components[name].role in (Role.LEVEL, Role.TREND, Role.TRANSIENT) for name in names])
            level_indices = np.flatnonzero(is_level)
            log_variances[level_indices] -= np.maximum(log_variances - log_priors, 0)[level_indices] / 2
        is_settled = np.abs(log_step).max() < CONVERGENCE_TOLERANCE
        is_converged = iteration >= FIRST_SHIFT_ITERATION and is_settled and not new_shifts
    return FittedModel(process, log_offset, noise_coefficients)


def rescale_variances(process: GaussianProcess, multipliers: dict[str, float]) -> GaussianProcess:
    """Return the posterior with some components' variances multiplied."""
    variances = {name: variance * multipliers.get(name, 1) for name, variance in process.variances.items()}
    return replace(process, variances=variances)


def _initialize_log_variances(
    components: list[Component], noise_scale: float, mean_units: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior medians and the starting values: one for each component, then one for each noise term."""
    # Counting noise says nothing about how much the level moves.
    excess_scale = np.sqrt(max(noise_scale**2 - COUNTING_VARIANCE / mean_units, 0))
    max_level_scale = np.clip(excess_scale / REFERENCE_NOISE_SCALE, 1, MAX_LEVEL_PRIOR_SCALE)
    priors = []
    starts = []
    for component in components:
        max_scale = max_level_scale if component.role == Role.LEVEL else 1
        multiplier = 1 if component.is_large else min(noise_scale / REFERENCE_NOISE_SCALE, max_scale) ** 2
        priors.append(multiplier * component.prior_variance)
        starts.append(LARGE_START_VARIANCE if component.is_large else priors[-1])
    noise_priors = noise_scale**2 * np.array(NOISE_PRIOR_FRACTIONS)
    return np.log([*priors, *noise_priors]), np.log([*starts, *noise_priors])


def _build_noise_basis(relative_means: np.ndarray, is_special: np.ndarray) -> np.ndarray:
    """Return the shapes of proportional noise, counting noise and holiday noise, shape (3, days)."""
    return np.stack([np.ones(len(relative_means)), 1 / np.maximum(relative_means, 1e-3), is_special])


def _linearize(observed: np.ndarray, means: np.ndarray, noise_variances: np.ndarray) -> np.ndarray:
    """Return the working response of a log link. It grows logarithmically far above `means`, to avoid overshoot."""
    ratios = observed / means
    max_ratios = 1 + MAX_LINEAR_SCORE * np.sqrt(noise_variances)
    return np.log(means) + np.minimum(ratios, max_ratios) - 1 + np.log(np.maximum(ratios / max_ratios, 1))


def _compute_newton_step(
    process: GaussianProcess,
    precision: np.ndarray,
    names: list[str],
    noise_terms: np.ndarray,
    prior_distances: np.ndarray,
) -> np.ndarray:
    """Return the step in the log variances of the components in `names`, followed by those of `noise_terms`."""
    indices = process.indices
    diagonal = np.diag(precision)
    lag_sums = np.zeros(process.day_count)
    for position, column in enumerate(precision.T):
        lag_sums[indices[position:] - indices[position]] += column[position:]
    lag_sums[1:] *= 2

    traces = []
    for name in names:
        component = process.components[name]
        if component.features is None:
            assert component.lag_covariance is not None
            trace = lag_sums @ component.lag_covariance
        else:
            features = component.features[indices].T.tocsr()
            trace = 2 * features.multiply(features @ precision.T).sum() - (features.power(2) @ diagonal).sum()
        traces.append(process.variances[name] * trace)
    all_traces = np.concatenate([traces, noise_terms @ diagonal])

    effects = np.vstack([[process.effects[name][indices] for name in names], noise_terms * process.dual_weights])
    gradient = (effects @ process.dual_weights - all_traces) / 2 - prior_distances / PRIOR_LOG_SCALE**2
    whitened = linalg.solve_triangular(process.cholesky, effects.T, lower=True, check_finite=False)
    # Adding a negative gradient's size keeps the step finite where a variance tends to 0.
    damping = 1 / PRIOR_LOG_SCALE**2 + np.abs(gradient) / MAX_LOG_STEP
    step = np.linalg.solve(whitened.T @ whitened / 2 + np.diag(damping), gradient)
    return np.clip(step, -MAX_LOG_STEP, MAX_LOG_STEP)


def _compute_outlier_multipliers(
    process: GaussianProcess, precision: np.ndarray, observed: np.ndarray, noise_variances: np.ndarray
) -> np.ndarray:
    """Return multipliers of the noise variance that limit the influence of large leave-one-out errors."""
    diagonal = np.diag(precision)
    predicted = np.exp(np.clip(process.response - process.dual_weights / diagonal, -20, 20))
    variances = np.maximum(1 / diagonal - process.noise_variances, 0) + noise_variances
    # On a square-root scale the errors of skewed counts are nearly symmetric.
    scores = 2 * np.abs(np.sqrt(observed / predicted) - 1) / np.sqrt(variances)
    return np.maximum(scores / OUTLIER_SCORE, 1) ** 2
