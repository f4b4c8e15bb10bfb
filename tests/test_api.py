"""The public Python functions, and the interface between domains and the generic code."""

import doctest
import subprocess
import sys

import pytest

import mal_cli
from mal_cli.domains import DOMAINS
from mal_cli.results.trace import Trace


@pytest.mark.parametrize("name", mal_cli.__all__)
def test_public_function_is_listed_and_its_doctest_passes(name):
    (example,) = doctest.DocTestFinder().find(getattr(mal_cli, name), globs={})
    failed_count, attempted_count = doctest.DocTestRunner().run(example)
    assert name in dir(mal_cli) and attempted_count and not failed_count


@pytest.mark.parametrize("domain", DOMAINS.values(), ids=DOMAINS)
def test_metric_names_match_the_metrics_of_the_domain(domain):
    metrics = domain.list_metrics(domain.schema.from_options())
    assert domain.metric_names == tuple(metric.name for metric in metrics)


@pytest.mark.slow
def test_training_and_its_summary_import_neither_pandas_nor_matplotlib():
    code = (
        "import sys; from mal_cli.commands.main import main;"
        "assert main(['rovers', 'train', '--generations', '2', '--worlds', '2']) == 0;"
        "assert main(['popgame', '--steps', '20', '--runs', '2']) == 0;"
        "assert not {'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_compare_splits_only_the_method_whose_results_version_differs(monkeypatch):
    old_trace, new_trace = (
        mal_cli.play(epsilon=[0.01, 0.1], runs=3, steps=20, seed=seed) for seed in (0, 1)
    )
    monkeypatch.setattr(
        Trace,
        "get_method_versions",
        lambda trace, method: {"x": 2} if trace is new_trace and method == 0.1 else {},
    )
    groups = mal_cli.compare(old_trace, new_trace, baseline="0.1")["groups"]
    assert [(*group["settings"].values(), group["runs"]) for group in groups] == [
        (0.01, "1", 6),
        (0.1, "1", 3),
        (0.1, "2 of x", 3),
    ]
    assert groups[0]["difference"]["mean"] == pytest.approx(
        (new_trace["greedy_error"][0] - new_trace["greedy_error"][1]).mean()
    )
    assert len(mal_cli.plot(old_trace, new_trace, x="epsilon").axes[0].containers) == 2


def test_default_metric_is_common_to_all_traces(monkeypatch):
    domain = DOMAINS["popgame"]
    get_all_metrics = domain.list_metrics
    monkeypatch.setattr(
        domain, "list_metrics", lambda settings: get_all_metrics(settings)[settings.seed :]
    )
    for seed in 0, 1:
        mal_cli.play(runs=2, steps=20, seed=seed, out=f"{seed}.h5")
    assert mal_cli.compare("0.h5")["metric"] == "greedy_error"
    assert mal_cli.compare("0.h5", "1.h5")["metric"] == "played_error"
