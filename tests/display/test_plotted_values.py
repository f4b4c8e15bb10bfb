"""`mal plot` draws the values of the traces and writes every kind of figure."""

from pathlib import Path

import numpy as np
import pytest

import mal_cli


def test_curves_and_paths_match_the_trace_and_each_reward_has_a_fixed_colour():
    trace = mal_cli.train(
        reward=["global", "difference"], generations=30, worlds=4, out="runs/both.h5"
    )
    lines = mal_cli.plot(trace, metric="score").axes[0].lines
    np.testing.assert_allclose(
        [line.get_ydata() for line in lines], trace["score"].mean(1), rtol=1e-6
    )
    (difference_line,) = mal_cli.plot(trace, where="reward=difference").axes[0].lines
    assert difference_line.get_color() == lines[1].get_color() != lines[0].get_color()
    path_line = mal_cli.plot(trace, kind="paths").axes[1].lines[0]
    np.testing.assert_array_equal(path_line.get_xydata(), trace["path"][1, 0, 0, 0])


def test_heatmap_outlines_the_best_epsilon_for_each_alpha(mal):
    mal("sweep popgame --vary epsilon=0.3,0,0.01 --vary alpha=0.1,0.2 --runs 8")
    axes = mal_cli.plot("runs", x="epsilon", y="alpha").axes[0]
    assert axes.images[0].get_array().shape == (2, 3)
    assert [round(outline.get_xdata()[:4].mean()) for outline in axes.lines] == [1, 1]


@pytest.mark.parametrize(
    "setup_command, plot_command, file_signature",
    [
        ("rovers train --generations 5", "plot runs --kind loss --out f.svg", b"<?xml"),
        (
            "sweep rovers --generations 2 --vary start=random,centre",
            "plot runs --x start --out f.pdf",
            b"%PDF",
        ),
        ("popgame --steps 50", "plot runs --out f.png", b"\x89PNG"),
        ("popgame --steps 50 --epsilon 0 --epsilon 0.1", "plot runs --out f.png", b"\x89PNG"),
        ("popgame --steps 50", "plot runs --kind curves --out f.png", b"\x89PNG"),
        ("--version", "popgame bound --plot f.png", b"\x89PNG"),
        ("--version", "popgame bound --simulate --steps 50 --plot f.svg", b"<?xml"),
    ],
)
def test_each_kind_of_figure_is_written(setup_command, plot_command, file_signature, mal):
    assert mal(setup_command).exit_code == mal(plot_command).exit_code == 0
    assert Path(plot_command.split()[-1]).read_bytes().startswith(file_signature)


def test_error_bars_match_the_reported_intervals_and_bins_are_means():
    trace = mal_cli.play(epsilon=[0, 0.001], steps=301, record_every=1, runs=6)
    error_bars = mal_cli.plot(trace, x="epsilon").axes[0].containers[0][2][0].get_segments()
    expected = [(group["low"], group["high"]) for group in mal_cli.compare(trace)["groups"]]
    np.testing.assert_allclose([error_bar[:, 1] for error_bar in error_bars], expected)
    curve = mal_cli.plot(trace, kind="curves", metric="mean_reward").axes[0].lines[0].get_ydata()
    assert curve[[0, -1]] == pytest.approx(
        [trace["reward"][0, :, :2].mean(), trace["reward"][0, :, -1].mean()]
    )
