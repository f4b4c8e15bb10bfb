"""Figure options, layout, colours, fonts and output."""

import io
from itertools import combinations
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image, ImageCms

import mal_cli
from mal_cli.display import fonts
from mal_cli.rovers.colours import get_reward_colour
from mal_cli.rovers.settings import REWARDS


@pytest.fixture
def game_traces():
    """Two traces in `runs`, one per alpha, with two epsilons in both."""
    for alpha in 0.1, 0.2:
        mal_cli.play(epsilon=[0.01, 0.3], alpha=alpha, steps=30, runs=4, out="runs")


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def compute_min_colour_distance(colours):
    """Return the minimum CIELAB distance between two of `colours`, computed with LittleCMS."""
    image = Image.new("RGB", (len(colours), 1))
    for index, colour in enumerate(colours):
        image.paste(to_hex(colour), (index, 0, index + 1, 1))
    lab = ImageCms.profileToProfile(
        image, ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), outputMode="LAB"
    )
    points = np.array([lab.getpixel((index, 0)) for index in range(len(colours))]) * [
        100 / 255,
        1,
        1,
    ]
    return min(np.linalg.norm(a - b) for a, b in combinations(points, 2))


def test_label_order_panel_and_log_options_are_applied(game_traces):
    label = {0.3: "$x^2$ a", "alpha": "rate", "greedy_error": "E", "step": "t"}
    figure = mal_cli.plot(
        "runs", kind="curves", panels="alpha", label=label, order=[0.3], log="xy", math=True
    )
    left, right = figure.axes
    assert get_legend_labels(figure) == ["$x^2$ a", "ε = 0.01"]
    assert (right.get_title(), left.get_xlabel(), left.get_ylabel()) == ("rate = 0.2", "t", "E")
    assert (right.get_xscale(), right.get_yscale()) == ("symlog", "log")
    assert [line.get_color() for line in left.lines] == [line.get_color() for line in right.lines]
    figure_without_math = mal_cli.plot("runs", x="alpha", label={0.3: "$5$"})
    assert get_legend_labels(figure_without_math)[1] == r"\$5\$"


@pytest.mark.parametrize(
    "options, expected_fragment",
    [
        ("--label 0.7=A", "no run has 0.7"),
        ("--label alpha=0.7=A", "alpha=0.7"),
        ("--order 0.7", "--order"),
        ("--size 3", "WIDTHxHEIGHT"),
        ("--size 3x0.5", "too small"),
        ("--math --title $a", "unmatched"),
        (r"--math --title $\nope$", "nope"),
        ("--kind counts --panels alpha", "--panels"),
    ],
)
def test_invalid_plot_options_are_rejected(options, expected_fragment, game_traces, mal):
    mal(f"plot runs --out a.png {options}").assert_refused(expected_fragment)


def test_size_and_rc_params_are_applied(game_traces):
    rc_params = {"font.size": 7, "lines.linewidth": 3, "savefig.dpi": 50, "savefig.bbox": "tight"}
    with matplotlib.rc_context(rc_params | {"axes.prop_cycle": "cycler(color='rgbk')"}):
        figure = mal_cli.plot("runs", kind="curves", size=(4, 3), out="a.png")
    line = figure.axes[0].lines[1]
    assert (line.get_color(), line.get_linewidth()) == ("g", 3)
    assert figure.legends[0].get_texts()[0].get_fontsize() == 7
    assert Image.open("a.png").size == (200, 150)


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_output_files_do_not_depend_on_the_date(suffix, game_traces, mal, monkeypatch):
    for name, timestamp in ("a", "0"), ("b", "99999"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", timestamp)
        mal(f"plot runs --x alpha --size 3x2 --out {name}.{suffix}")
    assert Path(f"a.{suffix}").read_bytes() == Path(f"b.{suffix}").read_bytes()


def test_colours_of_24_groups_and_of_all_rewards_are_distinct():
    trace = mal_cli.play(epsilon=[index / 50 for index in range(24)], steps=20, runs=2)
    lines = mal_cli.plot(trace, kind="curves").axes[0].lines
    assert (
        len(lines) == 24 and compute_min_colour_distance([line.get_color() for line in lines]) > 20
    )
    assert len({line.get_linestyle() for line in lines}) == 4
    assert compute_min_colour_distance(list(map(get_reward_colour, REWARDS))) > 20


def test_error_bars_of_different_series_are_offset(game_traces):
    containers = mal_cli.plot("runs", x="alpha").axes[0].containers
    bars = [container[2][0] for container in containers]
    first_x, second_x = (bar.get_transform().transform(bar.get_segments()[0])[0, 0] for bar in bars)
    assert second_x - first_x > 4


@pytest.mark.parametrize(
    "name, size", [("G", None), ("G", "10.5x3.9"), ("a long name, " * 6, None)]
)
def test_path_plot_has_distinct_rover_colours_and_unclipped_titles(name, size):
    trace = mal_cli.train(reward=["global", "difference", "dpp"], generations=2, worlds=1)
    figure = mal_cli.plot(trace, kind="paths", label={"global": name}, size=size, title="step")
    figure.draw_without_rendering()
    assert compute_min_colour_distance([line.get_color() for line in figure.axes[0].lines]) > 20
    titles = [*figure.texts, *(axes.title for axes in figure.axes)]
    boxes = [title.get_window_extent() for title in titles]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.filterwarnings("error")
def test_japanese_text_uses_a_fallback_font(game_traces):
    if not fonts._find_font_family(frozenset("探索")):
        pytest.skip("no Japanese font")
    label = {0.3: "探索", "alpha=0.1": "探索"}
    figure = mal_cli.plot("runs", x="alpha", label=label, title="探索", out="a.png")
    assert len(figure.legends[0].get_texts()[1].get_fontfamily()) == 2


def test_plot_has_a_png_repr_and_accepts_existing_axes(game_traces):
    assert Image.open(io.BytesIO(mal_cli.plot("runs")._repr_png_())).format == "PNG"
    axes = Figure().subplots(1, 2)
    assert mal_cli.plot("runs", kind="curves", panels="alpha", ax=axes) is axes
    assert [len(panel.lines) for panel in axes] == [2, 2]
    with pytest.raises(ValueError, match="needs 1 axes"):
        mal_cli.plot("runs", ax=axes)


@pytest.mark.parametrize("size", ["3.3x2", "2.2x1.8"])
def test_axis_labels_fit_inside_a_small_figure(size):
    trace = mal_cli.train(reward=["global", "difference"], generations=5, worlds=2)
    figure = mal_cli.plot(trace, size=size, xlabel="the generation of the coevolution, from 1")
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert axes.get_ylabel().split() == "fraction of the ceiling".split()
    for label in axes.xaxis.label, axes.yaxis.label:
        assert all(figure.bbox.contains(*point) for point in label.get_window_extent().corners())


def test_confidence_band_is_positive_on_a_logarithmic_axis():
    trace = mal_cli.train(reward="approx", generations=3, worlds=3)
    # The Student's t band includes 0.
    trace["loss"][0] = [
        [1, 100, 1],
        [1.1, 1, 1.1],
        [0.9, 1, 0.9],
    ]
    (axes,) = mal_cli.plot(trace, kind="loss").axes
    band, (low, high) = axes.collections[0].get_paths()[0].vertices[:, 1], axes.get_ylim()
    assert axes.get_yscale() == "log" and 0 < low <= band.min() < band.max() <= high


def test_smoothing_is_a_moving_average_of_each_run(mal):
    trace = mal_cli.train(generations=20, worlds=2, out="t.h5")
    mean = trace["score"][0].mean(0, float)
    expected = [mean[max(index - 4, 0) : index + 1].mean() for index in range(20)]
    line = mal_cli.plot(trace, metric="score", smooth=5).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), expected, rtol=1e-6)
    assert mal("plot t.h5 --smooth 5 --out a.png").exit_code == 0
    mal("plot t.h5 --smooth 5 --kind paths --out a.png").assert_refused("--smooth")
    assert "critic-without" not in mal("plot t.h5 --x zzz --out a.png").stderr


def test_show_uses_pyplot_outside_a_notebook(game_traces, monkeypatch):
    from matplotlib import pyplot

    shown_figures = []
    figure = mal_cli.plot("runs")
    monkeypatch.setattr(pyplot, "show", lambda: shown_figures.append(pyplot.gcf()))
    figure.show()
    pyplot.close(figure)
    assert shown_figures == [figure]
