"""Measurements for rewards.md: `python docs/regenerate.py rewards`.

A function in MEASUREMENTS yields (block name, Markdown) pairs. Traces are stored under runs/docs,
so an interrupted measurement resumes.
"""

import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np
from formatting import format_estimate, format_table

import mal_cli as mal
from mal_cli.analysis.tune import derive_seed
from mal_cli.rovers.settings import REWARDS

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
SEED = 5000
SIZES = {
    "3 rovers": dict(preset="tuned"),
    "10 rovers": dict(preset="tuned", rovers=10, pois=10, size=30, generations=1000),
    "30 rovers": dict(preset="large"),
}
OBJECTIVES = "plain", "decoys", "standoff", "fuel", "binary", "offset"
MUTATION_SCALES = 0.07, 0.15, 0.3
EVOLUTION_OPTIONS = dict(epsilon=0, mutation_rate=0.1, mutation_decay=0.95, first_weights=0.1)
REWARD_OPTIONS = {
    "approx": dict(learning_rate=0.01),
    "approx-std": dict(learning_rate=0.01),
    "approx-std-minibatch": dict(minibatch_learning_rate=0.25),
    "critic": dict(critic_curiosity=1.5),
}


def get_final_values(trace, metric="fraction"):
    """Return `metric` [world] in the last generation of `trace`."""
    return trace[metric][0, :, -1].astype(float)


def tune_and_train(output_name, reward, world_count, **task):
    """Select the best of MUTATION_SCALES by elimination, and train with it on held-out worlds.

    Args:
        output_name: The subdirectory of runs/docs for the traces.
        reward: The reward to train with.
        world_count: The number of held-out worlds.
        **task: Further settings.

    Returns:
        The trace of the held-out worlds.
    """
    options = EVOLUTION_OPTIONS | REWARD_OPTIONS.get(reward, {}) | task
    options |= dict(reward=reward, out=f"runs/docs/{output_name}")
    metric = "score" if "objective" in task else "fraction"
    scores_by_scale = {scale: [] for scale in MUTATION_SCALES}
    for round_index in range(len(MUTATION_SCALES) - 1):
        seed = derive_seed(SEED, round_index)
        for scale, scores in scores_by_scale.items():
            trace = mal.train(mutation_scale=scale, worlds=4, seed=seed, **options)
            scores.extend(get_final_values(trace, metric))
        worst_scale = min(scores_by_scale, key=lambda scale: np.mean(scores_by_scale[scale]))
        del scores_by_scale[worst_scale]
    (best_scale,) = scores_by_scale
    return mal.train(mutation_scale=best_scale, worlds=world_count, seed=SEED, **options)


def evaluate_baselines(world_count, **task):
    """Yield (label, fraction of the ceiling [world]) of the example baselines on `task`."""
    task = {name: value for name, value in task.items() if name not in ("preset", "generations")}
    trace = mal.train(reward="global", generations=1, worlds=world_count, seed=SEED, **task)
    example = runpy.run_path(str(ROOT_DIRECTORY / "examples/baselines.py"))
    for label, function_name in ("hand-written", "by_hand"), ("planner", "planner"):
        scores = example["scores"](example[function_name], world_count, SEED, **task)
        yield label, scores / trace["ceiling"]


def _expand_large_preset(size):
    return dict(rovers=30, pois=30, size=50) if size.get("preset") == "large" else size


def _format_size_table(first_column, cells_by_label):
    rows = [[label, *cells] for label, cells in cells_by_label.items()]
    return format_table([first_column, *SIZES], rows)


def measure_relative_scores(objective):
    """Return {reward label: score [world]} on `objective`, relative to the mean score of D."""
    function = f"{ROOT_DIRECTORY / 'benchmarks/objectives.py'}:{objective}"
    task = dict(preset="large", objective=function)
    traces = {
        reward: tune_and_train(objective, reward, 8, **task)
        for reward in ("global", "critic", "uncrowded")
    }
    difference_trace = tune_and_train(objective, f"{function}_difference", 8, **task)
    critic_options = dict(task, reward="critic", worlds=8, seed=SEED, out="runs/docs/forms")
    critic_options["mutation_scale"] = traces["critic"].settings.mutation_scale
    for name, value in ("shares", "model"), ("shares", "nothing"), ("curiosity", 0):
        traces[f"critic, {name} {value}"] = mal.train(**critic_options, **{f"critic_{name}": value})
    difference_score = get_final_values(difference_trace, "score").mean()
    return {
        label: get_final_values(trace, "score") / difference_score
        for label, trace in traces.items()
    }


def measure_objectives():
    """Yield the scores of the black-box rewards on the OBJECTIVES, relative to D."""
    results = [measure_relative_scores(objective) for objective in OBJECTIVES]
    means_by_label = {
        label: np.array([scores[label].mean() for scores in results]) for label in results[0]
    }
    global_means = means_by_label["global"]
    total_gap = (1 - global_means).sum()
    rows = [
        [label, *means.tolist(), f"{(means - global_means).sum() / total_gap:.0%}"]
        for label, means in means_by_label.items()
    ]
    differences = [format_estimate(scores["critic"] - scores["global"]) for scores in results]
    rows.append(["critic less global", *differences, ""])
    yield "objectives", format_table(["reward", *OBJECTIVES, "gap closed"], rows)


def measure_team_sizes():
    """Yield the fraction of the ceiling of all rewards at the SIZES, and plot the largest size."""
    cells_by_label, traces = defaultdict(list), {}
    for (size_label, size), world_count in zip(SIZES.items(), (40, 20, 12), strict=True):
        for reward in REWARDS:
            if reward == "dpp":  # equal to D without coupling
                continue
            traces[reward] = trace = tune_and_train(size_label, reward, world_count, **size)
            fraction = format_estimate(get_final_values(trace), (0, 1))
            cells_by_label[reward].append(f"{fraction}, {trace.settings.mutation_scale:g}")
        for label, fractions in evaluate_baselines(world_count, **_expand_large_preset(size)):
            cells_by_label[label].append(format_estimate(fractions, (0, 1)))
    yield "teams", _format_size_table("reward", cells_by_label)

    plotted_rewards = "global", "difference", "critic", "uncrowded"
    mal.plot(
        *(traces[reward] for reward in plotted_rewards),
        label=[f"{reward}={reward}" for reward in plotted_rewards],
        out=ROOT_DIRECTORY / "docs/figures/large.png",
    )


def measure_generalisation():
    """Yield the fraction of the ceiling on unseen worlds, and after transfer between the SIZES."""
    cells_by_label, general_traces = defaultdict(list), {}
    for size_label, size in SIZES.items():
        task = dict(_expand_large_preset(size))
        task.pop("preset", None)
        if size_label == "30 rovers":
            task["generations"] = 600
        options = dict(task, worlds=8, seed=SEED, out="runs/docs/general")
        for reward in "global", "difference":
            trace = mal.train(preset="general", reward=reward, **options)
            cells_by_label[f"general, {reward}"].append(format_estimate(get_final_values(trace)))
        general_traces[size_label] = trace  # trained with D
        for reward in "global", "difference", "critic":
            trace = mal.train(preset="tuned", reward=reward, resample_worlds=True, **options)
            cells_by_label[f"tuned, {reward}"].append(format_estimate(get_final_values(trace)))
        for label, fractions in evaluate_baselines(128, **task):
            cells_by_label[label].append(format_estimate(fractions, (0, 1)))
    for size_label, source_trace in general_traces.items():
        for target_trace in general_traces.values():
            settings = target_trace.settings
            task = dict(rovers=settings.rovers, pois=settings.pois, size=settings.size)
            runs = mal.replay(source_trace, new_worlds=32, **task)["runs"]
            fraction = format_estimate([run["fraction"] for run in runs])
            cells_by_label[f"general, trained with {size_label}"].append(fraction)
    yield "general", _format_size_table("preset, reward", cells_by_label)


def measure_coupled_task():
    """Yield the fraction of the ceiling on the preset `coupled`."""
    options = dict(worlds=60, seed=SEED, out="runs/docs/coupled")
    traces = {
        reward: mal.train(preset="coupled", reward=reward, **options) for reward in REWARDS[:3]
    }
    traces["softened"] = mal.train(config=ROOT_DIRECTORY / "examples/coupled_tuned.toml", **options)
    rows = [
        [label, format_estimate(get_final_values(trace), (0, 1))] for label, trace in traces.items()
    ]
    yield "coupled", format_table(["reward", "fraction"], rows)


MEASUREMENTS = {
    "objectives": measure_objectives,
    "general": measure_generalisation,
    "teams": measure_team_sizes,
    "coupled": measure_coupled_task,
}
