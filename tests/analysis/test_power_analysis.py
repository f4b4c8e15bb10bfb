"""The sample size that is reported with a non-significant difference."""

import numpy as np
import pytest
from scipy import stats

from mal_cli.analysis.statistics import estimate_required_sample_size


@pytest.mark.parametrize("difference, test_count", [(0.5, 1), (0.2, 1), (-0.7, 5)])
def test_required_sample_size_gives_80_percent_power(difference, test_count):
    run_count = estimate_required_sample_size(difference, 1, 5, test_count)
    samples = np.random.default_rng(0).normal(difference, 1, (4000, run_count))
    is_significant = stats.ttest_1samp(samples, 0, axis=1).pvalue < 0.05 / test_count
    assert is_significant.mean() == pytest.approx(0.8, abs=0.04)
    assert estimate_required_sample_size(0, 1, 5) is None
