"""The surrogate model of a search: Gaussian process regression of scores on candidate features."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

from ..results.trace import Array

_PRIOR_LENGTH_SCALE = 0.9  # the prior's median, in unit coordinates
_PRIOR_LOG_STD = 0.7  # the prior's standard deviation of each hyperparameter's logarithm
_INACTIVE_LENGTH_SCALE = 1e8  # makes a kernel constant along an input column


class Observation(NamedTuple):
    """One candidate's runs in one block. The candidates of a block share their replicates."""

    features: Array  # [feature]
    block_id: int
    scores: Array  # [replicate]; finite, and higher is better


def _transform_means(means: Array, is_error_metric: bool) -> tuple[Array, Array]:
    """Return `means` on a scale where block effects are about additive, and the derivatives.

    Errors are log-transformed. Outliers below Tukey's lower fence are compressed logarithmically,
    because a few very poor candidates would otherwise mask the differences among the good ones.
    """
    derivatives = np.ones(len(means))
    if is_error_metric:
        errors = -means + (1e-6 * np.median(-means) or 1e-12)
        means = -np.log(errors)
        derivatives = 1 / errors
    lower_quartile, upper_quartile = np.quantile(means, [0.25, 0.75])
    interquartile_range = (upper_quartile - lower_quartile) or 1
    lower_fence = lower_quartile - 1.5 * interquartile_range
    shortfalls = (lower_fence - means).clip(0) / interquartile_range
    compressed_means = np.maximum(means, lower_fence) - interquartile_range * np.log1p(shortfalls)
    return compressed_means, derivatives / (1 + shortfalls)


def _standardise_scores(
    observations: Sequence[Observation], is_error_metric: bool
) -> tuple[Array, Array]:
    """Return the z-score of each observation's transformed mean, and its noise variance.

    The variance of a run is pooled: it is the residual mean square of a two-way ANOVA (candidate
    by replicate) within the blocks, transformed by the delta method. With per-candidate variances,
    a few runs without a failure would outweigh those with one, and the model would favour
    settings that often fail.
    """
    raw_means = np.array([observation.scores.mean() for observation in observations])
    means, derivatives = _transform_means(raw_means, is_error_metric)
    block_ids = np.array([observation.block_id for observation in observations])
    residual_square_sum = degrees_of_freedom = 0.0
    for block_id in np.unique(block_ids):
        indices = np.flatnonzero(block_ids == block_id).tolist()
        scores = np.array([observations[index].scores for index in indices])
        residuals = (scores - scores.mean(1, keepdims=True)) * derivatives[indices, None]
        residual_square_sum += np.square(residuals - residuals.mean(0)).sum()
        degrees_of_freedom += (scores.shape[0] - 1) * (scores.shape[1] - 1)
    scale = means.std() or 1
    replicate_counts = np.array([len(observation.scores) for observation in observations])
    variances = residual_square_sum / max(degrees_of_freedom, 1) / scale**2 / replicate_counts
    return (means - means.mean()) / scale, variances + 1e-3


def _maximise_posterior(
    objective: Callable[[Array], tuple[float, Array]], initial_theta: Array, bounds: Array
) -> tuple[Array, float]:
    """Return the MAP log-hyperparameters and their loss, as a scikit-learn `optimizer`.

    `objective` returns the negative log marginal likelihood and its gradient. The prior is
    normal around `initial_theta`, and so log-normal in the hyperparameters.
    """

    def compute_loss(theta: Array) -> tuple[Any, Array]:
        loss, gradient = objective(theta)
        z_scores = (theta - initial_theta) / _PRIOR_LOG_STD
        return loss + z_scores @ z_scores / 2, gradient + z_scores / _PRIOR_LOG_STD

    result = minimize(compute_loss, initial_theta, jac=True, method="L-BFGS-B", bounds=bounds)
    return result.x, result.fun


def _append_block_column(features: Array) -> Array:
    """Pad `features` with a block ID of 0, which the kernel of f ignores."""
    return np.pad(features, ((0, 0), (0, 1)))


class Surrogate:
    """The model score = f(features) + block effect + noise, where f has a Matérn 5/2 kernel."""

    def __init__(self, observations: Sequence[Observation], is_error_metric: bool) -> None:
        """Fit the model to `observations`.

        With `is_error_metric`, each score is a negated error, which may span orders of magnitude.
        """
        inputs = np.array(
            [[*observation.features, observation.block_id] for observation in observations]
        )
        targets, noise_variances = _standardise_scores(observations, is_error_metric)
        feature_count = inputs.shape[1] - 1
        feature_kernel = ConstantKernel(1) * Matern(
            [_PRIOR_LENGTH_SCALE] * feature_count + [_INACTIVE_LENGTH_SCALE],
            [(0.1, 20)] * feature_count + [(_INACTIVE_LENGTH_SCALE, _INACTIVE_LENGTH_SCALE)],
            nu=2.5,
        )
        block_kernel = ConstantKernel(0.3) * RBF(
            [_INACTIVE_LENGTH_SCALE] * feature_count + [0.01], "fixed"
        )
        self._regressor: Any = GaussianProcessRegressor(
            feature_kernel + block_kernel, alpha=noise_variances, optimizer=_maximise_posterior
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._regressor.fit(inputs, targets)
        self._feature_kernel = self._regressor.kernel_.k1
        self._noise_variance = float(np.median(noise_variances))
        # The standard error of the inverse-variance weighted mean of all observations.
        self.standard_error = float((1 / noise_variances).sum() ** -0.5)

    def _compute_cross_covariance(self, features: Array) -> Array:
        return self._feature_kernel(_append_block_column(features), self._regressor.X_train_)

    def predict_scores(self, features: Array) -> Array:
        """Return the posterior mean of f at `features`, [point, feature]."""
        return self._compute_cross_covariance(features) @ self._regressor.alpha_

    def rank_proposals(
        self, features: Array, exploration_weight: float, penalties: Array
    ) -> Iterator[int]:
        """Yield the index of each proposal by decreasing upper confidence bound (GP-BUCB).

        The posterior covariance is conditioned on each yielded point as if it had been observed,
        so that the following points differ from it.

        Args:
            features: The proposals, [point, feature].
            exploration_weight: The number of posterior standard deviations added to the mean.
            penalties: The amount subtracted from each mean, [point].
        """
        means = self.predict_scores(features) - penalties
        cross_covariance = self._compute_cross_covariance(features)
        whitened = solve_triangular(self._regressor.L_, cross_covariance.T, lower=True)
        covariance = self._feature_kernel(_append_block_column(features))
        covariance -= whitened.T @ whitened
        for _ in range(len(features)):
            variances = covariance.diagonal().clip(0)
            index = int(np.argmax(means + exploration_weight * np.sqrt(variances)))
            yield index
            means[index] = -np.inf
            gain = covariance[index] / (variances[index] + self._noise_variance)
            covariance -= np.outer(covariance[index], gain)
