"""Sample means with 95% confidence intervals, and related tests.

An interval is a studentised bootstrap (bootstrap-t) interval, widened on each side to at least
Student's t interval; the percentile bootstrap has only 90% coverage with ten runs. Resampling is
seeded and the values are sorted first, so the same runs always give the same interval.

`family_size` is the number of simultaneous intervals. Each has the confidence level
1 − 0.05 / `family_size` (Bonferroni correction).
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

FloatArray = NDArray[np.float64]
Bounds = tuple[float, float]  # the minimum and maximum possible value
Margins = tuple[float, float]  # the distances from a mean to the ends of its interval

UNBOUNDED = -math.inf, math.inf
_RESAMPLE_COUNT = 4000
_TAIL_PROBABILITY = 0.025  # on each side of an interval
_POWER = 0.8
_MAX_DRAWS_PER_BATCH = 2**17
_MIN_STANDARD_ERROR_RATIO = 0.4  # a resample's standard error, relative to the sample's
_MIN_VALUES_OFF_POINT_MASS = 5  # with fewer, the bootstrap can't estimate the spread


class EstimateRecord(TypedDict):
    mean: float | None
    low: float | None
    high: float | None
    runs: int


class Estimate(NamedTuple):
    """A sample mean and its confidence interval."""

    mean: float | None  # None if the sample is empty
    low: float | None  # `low` and `high` are None if the sample gives no finite interval
    high: float | None
    run_count: int = 0

    def to_record(self) -> EstimateRecord:
        """Return the estimate in its JSON form."""
        return {"mean": self.mean, "low": self.low, "high": self.high, "runs": self.run_count}

    @property
    def sign(self) -> int:
        """1 if the interval is entirely positive, −1 if entirely negative, and otherwise 0."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > 0) - (self.high < 0)


def to_finite_float(value: Any) -> float | None:
    """Return `value` as a float, or None if it is not finite, as strict JSON requires."""
    return float(value) if value is not None and np.isfinite(value) else None


def _sort_finite_values(values: Any) -> FloatArray:
    array = np.asarray(values, float)
    return np.sort(array[np.isfinite(array)])


def generate_bootstrap_resamples(
    values: FloatArray, rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Yield batches, [resample, run, ...], of bootstrap resamples of `values`, drawn by `rng`."""
    run_count = len(values)
    max_batch_size = max(_MAX_DRAWS_PER_BATCH // values.size, 1)
    for start in range(0, _RESAMPLE_COUNT, max_batch_size):
        batch_size = min(max_batch_size, _RESAMPLE_COUNT - start)
        yield values.take(rng.integers(run_count, size=(batch_size, run_count), dtype=np.int32), 0)


def _compute_bootstrap_margins(
    samples: list[FloatArray], signs: list[int], tail_probability: float
) -> Margins:
    """Return the bootstrap-t margins of the sum of independent `samples`' means, times `signs`.

    Each margin is at least Student's, with the Welch–Satterthwaite degrees of freedom.
    """
    rng = np.random.default_rng(0)
    sample_sizes = np.array([len(sample) for sample in samples])
    mean_variances = np.array([sample.var(ddof=1) for sample in samples]) / sample_sizes
    standard_error = np.sqrt(mean_variances.sum())
    resampled_deviations = np.zeros(_RESAMPLE_COUNT)
    resampled_variances = np.zeros(_RESAMPLE_COUNT)
    for sign, sample in zip(signs, samples, strict=True):
        batches = generate_bootstrap_resamples(sample - sample.mean(), rng)
        means, square_sums = np.hstack(
            [(batch.mean(1), np.vecdot(batch, batch)) for batch in batches]
        )
        resampled_deviations += sign * means
        resampled_variances += (square_sums / len(sample) - means**2) / (len(sample) - 1)
    # Without a floor, a resample of nearly equal values would make the interval unbounded.
    variance_floor = (_MIN_STANDARD_ERROR_RATIO * standard_error) ** 2
    t_statistics = resampled_deviations / np.sqrt(np.maximum(resampled_variances, variance_floor))
    variance_fractions = mean_variances / mean_variances.sum()
    degrees_of_freedom = 1 / (variance_fractions**2 / (sample_sizes - 1)).sum()
    lower_factor, upper_factor = np.maximum(
        np.quantile(t_statistics, [1 - tail_probability, tail_probability]) * [1, -1],
        -stdtrit(degrees_of_freedom, tail_probability),
    )
    return lower_factor * standard_error, upper_factor * standard_error


def _find_point_mass(values: FloatArray, bounds: Bounds) -> float | None:
    """Return the median of sorted `values` if it is a point mass, and otherwise None.

    It is one if all values equal it, or if it is 0 or one of `bounds` and fewer than
    min(5, n − 1) values differ from it.
    """
    median = float(values[len(values) // 2])
    differing_count = np.count_nonzero(values != median)
    required_count = min(_MIN_VALUES_OFF_POINT_MASS, len(values) - 1)
    if differing_count == 0 or (median in (0, *bounds) and differing_count < required_count):
        return median
    return None


def _compute_margins(values: FloatArray, bounds: Bounds, tail_probability: float) -> Margins:
    """Return the margins of the mean of sorted `values`, which lie within `bounds`."""
    point_mass = _find_point_mass(values, bounds)
    if point_mass is None:
        return _compute_bootstrap_margins([values], [1], tail_probability)
    # Take the Clopper–Pearson upper limit of the proportion of runs on each side of the point
    # mass, and assume the worst case: that those runs are at the bound.
    side_counts = np.array([(values < point_mass).sum(), (values > point_mass).sum()])
    max_proportions = betaincinv(side_counts + 1, len(values) - side_counts, 1 - tail_probability)
    low, high = point_mass + max_proportions * np.subtract(bounds, point_mass)
    return values.mean() - low, high - values.mean()


def _make_estimate(mean: float, margins: Margins, bounds: Bounds, run_count: int) -> Estimate:
    """Return `mean` with the interval of `margins`, clipped to `bounds` but containing `mean`."""
    if not np.isfinite(margins).all():
        return Estimate(float(mean), None, None, run_count)
    low, high = np.clip([mean - margins[0], mean + margins[1]], *bounds).tolist()
    return Estimate(float(mean), min(low, float(mean)), max(high, float(mean)), run_count)


def estimate_mean(values: Any, bounds: Bounds = UNBOUNDED, family_size: int = 1) -> Estimate:
    """Return the mean of the finite `values` and its confidence interval.

    Args:
        values: The sample, [run]. For a paired test, pass the differences.
        bounds: The minimum and maximum possible value.
        family_size: The number of simultaneous intervals.
    """
    sample = _sort_finite_values(values)
    if len(sample) < 2:
        return Estimate(float(sample[0]) if len(sample) else None, None, None, len(sample))
    margins = _compute_margins(sample, bounds, _TAIL_PROBABILITY / family_size)
    return _make_estimate(sample.mean(), margins, bounds, len(sample))


def compute_difference_bounds(bounds: Bounds) -> Bounds:
    """Return the bounds of the difference of two values that lie within `bounds`."""
    low, high = bounds
    return low - high, high - low


def estimate_unpaired_difference(
    treatment_values: Any, baseline_values: Any, bounds: Bounds = UNBOUNDED, family_size: int = 1
) -> Estimate:
    """Return the difference of two independent samples' means and its confidence interval.

    The interval is a two-sample bootstrap-t for unequal variances. If either sample is a point
    mass, the margins of the two separate intervals are added instead.

    Args:
        treatment_values: The first sample, [run]. Values that are not finite are ignored.
        baseline_values: The sample whose mean is subtracted, [run].
        bounds: The minimum and maximum possible value in either sample.
        family_size: The number of simultaneous intervals.
    """
    treatment = _sort_finite_values(treatment_values)
    baseline = _sort_finite_values(baseline_values)
    if not len(treatment) or not len(baseline):
        return Estimate(None, None, None)
    tail_probability = _TAIL_PROBABILITY / family_size
    if min(len(treatment), len(baseline)) < 2:
        margins = math.inf, math.inf
    elif _find_point_mass(treatment, bounds) is None and _find_point_mass(baseline, bounds) is None:
        margins = _compute_bootstrap_margins([treatment, baseline], [1, -1], tail_probability)
    else:
        treatment_lower, treatment_upper = _compute_margins(treatment, bounds, tail_probability)
        baseline_lower, baseline_upper = _compute_margins(baseline, bounds, tail_probability)
        margins = treatment_lower + baseline_upper, treatment_upper + baseline_lower
    difference = treatment.mean() - baseline.mean()
    return _make_estimate(difference, margins, compute_difference_bounds(bounds), len(treatment))


def run_sign_test(differences: Any, family_size: int = 1) -> int:
    """Return the common sign of `differences` if the exact sign test is significant, else 0.

    Only a sample whose finite values all have one sign counts as significant. The level is
    corrected for `family_size` tests.
    """
    signs = np.sign(_sort_finite_values(differences))
    if not len(signs) or signs[0] != signs[-1]:
        return 0
    one_sided_p_value = 0.5 ** len(signs)
    return int(signs[0]) if one_sided_p_value <= _TAIL_PROBABILITY / family_size else 0


def estimate_required_sample_size(
    difference: float, variance: float, run_count: int, family_size: int = 1
) -> int | None:
    """Return the sample size per group at which Student's t test has 80% power.

    Args:
        difference: The assumed true difference of the means.
        variance: The variance of the difference in one pair of runs.
        run_count: The current sample size, which the result exceeds.
        family_size: The number of simultaneous tests.

    Returns:
        The sample size, rounded up to two significant digits; None if it exceeds a million.
    """
    if not difference or not math.isfinite(difference + variance):
        return None
    tail_probability = _TAIL_PROBABILITY / family_size
    sizes = np.unique(np.outer(10 ** np.arange(5), np.arange(1, 101)))
    # With zero variance the sign test decides, which requires 0.5**size <= tail_probability.
    sizes = sizes[sizes > max(run_count, 1 if variance else -math.log2(tail_probability))]
    t_sums = stdtrit(sizes - 1, _POWER) - stdtrit(sizes - 1, tail_probability)
    min_detectable_effects = t_sums * np.sqrt(variance / sizes)
    sufficient_sizes = sizes[min_detectable_effects <= abs(difference)]
    return int(sufficient_sizes[0]) if len(sufficient_sizes) else None


def compute_interquartile_mean(values: Any) -> float | None:
    """Return the 25% trimmed mean of the finite `values`, with fractional weights at the cuts."""
    sample = _sort_finite_values(values)
    if not len(sample):
        return None
    edges = np.clip(np.arange(len(sample) + 1), len(sample) / 4, 3 * len(sample) / 4)
    return float(np.average(sample, weights=np.diff(edges)))


def compute_mean_curve(curves: Any) -> tuple[FloatArray, FloatArray]:
    """Return the mean of `curves`, [run, time], and the half-width of its pointwise interval.

    Both results are [time]. The interval is Student's 95% t interval over the finite values.
    """
    values = np.asarray(curves, float)
    is_finite = np.isfinite(values)
    run_counts = is_finite.sum(0)
    with np.errstate(all="ignore"):
        mean = values.sum(0, where=is_finite) / run_counts
        variance = np.square(values - mean).sum(0, where=is_finite) / (run_counts - 1)
        # The t quantile is slow, so it is computed once for each distinct count.
        distinct_counts, inverse_indices = np.unique(run_counts, return_inverse=True)
        critical_values = -stdtrit(distinct_counts - 1, _TAIL_PROBABILITY)[inverse_indices]
        return mean, np.sqrt(variance / run_counts) * critical_values
