"""Maps of the rovers' paths and the POIs, as static figures and as animations."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image

from ..analysis.display_options import DisplayOptions
from ..analysis.study import Study
from ..atomic_io import write_atomically
from ..display.figure_layout import FigureLayout, scale_line_width, scale_marker_size
from ..display.palette import make_distinct_colours
from ..display.plots import reject_plot_options
from .entity_attributes import build_attributes
from .settings import RoverSettings

if TYPE_CHECKING:
    from .replay import ReplayedEpisode

_MAX_LARGE_MARKER_COUNT = 12  # a world with more POIs gets smaller markers and labels
_LAYOUT_PASS_COUNT = 3  # equal-aspect axes need several passes to stop overlapping the titles
_MAX_FRAME_COUNT = 200
_FRAME_MILLISECONDS = 120
_LAST_FRAME_MILLISECONDS = 1200


class Scene(NamedTuple):
    """The contents of one panel: an episode in one world."""

    title: str
    settings: Any
    pois: Any  # [poi, (x, y, value)]
    paths: Any  # [rover, step + 1, (x, y)]


class RoverArtists(NamedTuple):
    """The Matplotlib artists of a scene that an animation updates."""

    path_lines: list[Any]  # one for each rover
    position_markers: Any  # one collection for all rovers


def _draw_pois(axes: Any, scene: Scene) -> None:
    """Draw the marker, value and scoring radius of each POI of `scene` on `axes`."""
    settings: RoverSettings = scene.settings
    x, y, _ = scene.pois.T
    is_dense = len(scene.pois) > _MAX_LARGE_MARKER_COUNT
    axes.scatter(
        x,
        y,
        s=scale_marker_size(1.5 if is_dense else 2.2) ** 2,
        facecolor="#F0E442",
        edgecolor="black",
        linewidth=scale_line_width(0.4),
        label="POI, value",
        clip_on=False,
    )
    hidden_flags = build_attributes(settings).is_hidden
    for poi, radius, is_hidden in zip(scene.pois, settings.radii, hidden_flags, strict=True):
        position, value = poi[:2], poi[2]
        axes.annotate(
            f"{value:.3g} (hidden)" if is_hidden else f"{value:.3g}",
            position,
            xytext=(5, 5) if is_dense else (7, 7),
            textcoords="offset points",
            fontsize="x-small" if is_dense else "small",
        )
        if radius < np.inf:
            axes.add_patch(Circle(position, radius, fill=False, linestyle=":", color="grey"))


def _draw_rovers(axes: Any, scene: Scene) -> RoverArtists:
    """Draw the start, path and final position of each rover of `scene` on `axes`."""
    colours = make_distinct_colours(len(scene.paths))
    marker_style = dict(s=scale_marker_size(0.85) ** 2, clip_on=False, zorder=4)
    line_style = dict(
        linewidth=scale_line_width(0.7),
        marker=".",
        markersize=scale_marker_size(0.4),
        clip_on=False,
    )
    starts, ends = scene.paths[:, 0], scene.paths[:, -1]
    axes.scatter(
        *starts.T, marker="s", c="white", edgecolors=colours, label="start", **marker_style
    )
    path_lines = [
        axes.plot(*path.T, color=colour, **line_style)[0]
        for path, colour in zip(scene.paths, colours, strict=True)
    ]
    scout_indices = np.flatnonzero(build_attributes(scene.settings).is_scout)
    for rover_index in scout_indices:
        label = "scout" if rover_index == scout_indices[0] else None  # one legend entry
        path_lines[rover_index].set(linestyle="--", marker="", label=label)
    position_markers = axes.scatter(*ends.T, color=colours, label="rover", **marker_style)
    return RoverArtists(path_lines, position_markers)


def _draw_scene(axes: Any, scene: Scene) -> RoverArtists:
    settings: RoverSettings = scene.settings
    _draw_pois(axes, scene)
    rover_artists = _draw_rovers(axes, scene)
    axes.spines[["top", "right"]].set_visible(True)
    axes.set(xlim=(0, settings.size), ylim=(0, settings.extent[1]), aspect="equal")
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return rover_artists


def plot_scenes(
    scenes: Sequence[Scene], display_options: DisplayOptions
) -> tuple[Figure, list[RoverArtists]]:
    """Return a figure with one panel for each of `scenes`, and each panel's rover artists.

    `display_options` determines the figure's style, size and title.
    """
    panel_size = (4.4, 4.4) if len(scenes) == 1 else (3.5, 4.0)
    layout = FigureLayout(display_options, len(scenes), panel_size=panel_size)
    scene_artists = []
    for axes, scene in zip(layout.axes, scenes, strict=True):
        scene_artists.append(_draw_scene(axes, scene))
        # The padding keeps the title above the labels of POIs at the upper edge.
        layout.set_panel_title(axes, scene.title, pad=scale_marker_size(3))
    layout.set_axis_labels("x", "y")
    figure = layout.finalise_figure()
    if not display_options.axes:
        for _ in range(_LAYOUT_PASS_COUNT):
            figure.draw_without_rendering()
    return figure, scene_artists


def _format_scene_title(method_label: str, world_number: int, is_finished: bool) -> str:
    title = f"{method_label}, world {world_number}"
    return title if is_finished else f"{title}, unfinished"


def plot_paths(study: Study) -> Figure:
    """Plot, for each group of `study`, its first run's last champion in the first test world."""
    reject_plot_options(study, "paths, which are drawn as one map per group", "log", "panels")
    scenes = []
    for group in study.groups:
        run = group.runs[0]
        arrays = run.trace.get_run_arrays(run.key)
        title = _format_scene_title(study.format_group_title(group), run.replicate, run.is_finished)
        pois = np.column_stack([arrays["poi_position"][0], arrays["poi_value"][0]])
        scenes.append(Scene(title, run.trace.settings, pois, arrays["path"][0]))
    figure, _ = plot_scenes(scenes, study.display_options)
    return figure


def _render_frames(scenes: Sequence[Scene]) -> list[Image.Image]:
    """Return palette images of `scenes` at up to `_MAX_FRAME_COUNT` evenly spaced steps."""
    step_count = scenes[0].paths.shape[1] - 1
    figure, scene_artists = plot_scenes(scenes, DisplayOptions(title=f"step {step_count}"))
    canvas = FigureCanvasAgg(figure)
    (step_label,) = figure.texts
    animated_artists: list[Any] = [step_label]
    for artists in scene_artists:
        animated_artists += [*artists.path_lines, artists.position_markers]

    # Blitting: fix the layout, render the static artists once, and redraw only the animated ones.
    canvas.draw()
    figure.set_layout_engine("none")
    for artist in animated_artists:
        artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    frames = []
    for step in np.unique(np.linspace(0, step_count, _MAX_FRAME_COUNT).astype(int)):
        step_label.set_text(f"step {step}")
        for scene, artists in zip(scenes, scene_artists, strict=True):
            artists.position_markers.set_offsets(scene.paths[:, step])
            for line, path in zip(artists.path_lines, scene.paths, strict=True):
                line.set_data(*path[: step + 1].T)
        canvas.restore_region(background)
        for artist in animated_artists:
            figure.draw_artist(artist)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
        frames.append(image.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE))
    return frames


def write_animation(
    settings: Any, episodes: Sequence["ReplayedEpisode"], output_path: str | os.PathLike[str]
) -> None:
    """Write a GIF to `output_path`, with one panel for each reward.

    Of `episodes`, which were replayed with `settings`, only those in the first world are shown.
    """
    first_world = min((episode.world, episode.test_world) for episode in episodes)
    scenes = []
    for episode in episodes:
        if (episode.world, episode.test_world) == first_world:
            is_finished = episode.generation_count >= settings.iteration_count
            title = _format_scene_title(episode.reward, episode.world, is_finished)
            scenes.append(Scene(title, settings, episode.world_arrays.pois, episode.path))
    frames = _render_frames(scenes)
    durations = [_FRAME_MILLISECONDS] * (len(frames) - 1) + [_LAST_FRAME_MILLISECONDS]
    buffer = io.BytesIO()
    frames[0].save(
        buffer, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
    )
    write_atomically(Path(output_path), buffer.getbuffer())
