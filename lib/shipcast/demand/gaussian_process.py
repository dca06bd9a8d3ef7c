"""Condition a sum of components on observations of log demand."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from shipcast.demand.components import Component, Role


@dataclass(frozen=True)
class GaussianProcess:
    """A posterior over log demand on the components' days.

    Attributes:
        components: The priors, by name.
        variances: Each component's scale, by name.
        day_count: The number of days that the components cover.
        indices: Shape (observations,), ascending. The observed days.
        response: Shape (observations,). Centred log demand.
        noise_variances: Shape (observations,). Independent noise.
    """

    components: dict[str, Component]
    variances: dict[str, float]
    day_count: int
    indices: np.ndarray
    response: np.ndarray
    noise_variances: np.ndarray

    @cached_property
    def cholesky(self) -> np.ndarray:
        """The lower Cholesky factor of the observations' covariance."""
        covariance = self.compute_prior_covariance(self.indices, self.indices)
        covariance[np.diag_indices_from(covariance)] += self.noise_variances
        return linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)

    @cached_property
    def innovations(self) -> np.ndarray:
        """Each observation's standardized error, given the earlier observations only."""
        return linalg.solve_triangular(self.cholesky, self.response, lower=True, check_finite=False)

    @cached_property
    def dual_weights(self) -> np.ndarray:
        """The inverse covariance times the response, shape (observations,)."""
        return linalg.solve_triangular(self.cholesky, self.innovations, lower=True, trans="T", check_finite=False)

    @cached_property
    def effects(self) -> dict[str, np.ndarray]:
        """Each component's posterior mean, shape (days,)."""
        weights = np.zeros(self.day_count)
        weights[self.indices] = self.dual_weights
        return {name: self.variances[name] * component.multiply(weights) for name, component in self.components.items()}

    def sum_effects(self, roles: Collection[Role] = tuple(Role)) -> np.ndarray:
        """Add up the posterior means of the components with one of `roles`, shape (days,)."""
        effects = (effect for name, effect in self.effects.items() if self.components[name].role in roles)
        return sum(effects, start=np.zeros(self.day_count))

    def compute_prior_covariance(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        """Return the prior covariance between two sets of days, without noise."""
        lag_covariance = np.zeros(self.day_count)
        scaled_features = []
        for name, component in self.components.items():
            if component.features is not None:
                scaled_features.append(component.features * np.sqrt(self.variances[name]))
            elif component.lag_covariance is not None:
                lag_covariance += self.variances[name] * component.lag_covariance
        features = sparse.hstack(scaled_features, format="csr")
        covariance = features[row_indices] @ features[column_indices].T.toarray(order="C")
        symmetric = np.concatenate([lag_covariance[:0:-1], lag_covariance])
        toeplitz = np.lib.stride_tricks.sliding_window_view(symmetric, self.day_count)[::-1]
        for row, day_index in zip(covariance, row_indices, strict=True):
            row += toeplitz[day_index][column_indices]
        return covariance

    def compute_posterior_covariance(self, day_indices: np.ndarray) -> np.ndarray:
        """Return the posterior covariance of some days, without noise."""
        cross_covariance = self.compute_prior_covariance(self.indices, day_indices)
        whitened = linalg.solve_triangular(self.cholesky, cross_covariance, lower=True, check_finite=False)
        return self.compute_prior_covariance(day_indices, day_indices) - whitened.T @ whitened

    def compute_precision(self) -> np.ndarray:
        """Return the lower triangle of the observations' inverse covariance. The upper triangle is 0."""
        return linalg.lapack.dpotri(self.cholesky, lower=True)[0]

    def predict_from_origins(self, windows: list[slice]) -> list[np.ndarray]:
        """Predict the observations in each window from those before it.

        The leading block of a Cholesky factor is the factor of the leading observations, so no refit is needed.
        """
        is_before = np.arange(len(self.indices))[:, None] < np.array([window.start for window in windows])
        predictions = self.cholesky @ (self.innovations[:, None] * is_before)
        return [predictions[window, origin_index] for origin_index, window in enumerate(windows)]

    def compute_origin_covariance(self, window: slice) -> np.ndarray:
        """Return the covariance of the errors of `predict_from_origins`, without noise."""
        block = self.cholesky[window, window]
        return block @ block.T - np.diag(self.noise_variances[window])
