"""Speed baseline: the population game as the scalar Numba loop that a researcher would write.

It uses mal's default settings, so its error also validates mal's results.
Prints one JSON line; `ns_per_agent_step` excludes compilation.
"""

import argparse
import json
import time

import numpy as np
from numba import njit

REWARD_OFFSET, ALPHA, DRIFT = 10.0, 0.1, 0.01


@njit
def simulate_greedy_error(agent_count, step_count, epsilon, noise, seed):
    """Simulate one ε-greedy run, and return the mean greedy error over its second half.

    Args:
        agent_count: The number of agents.
        step_count: The number of steps.
        epsilon: The exploration probability.
        noise: The standard deviation of the reward noise, or None.
        seed: The seed of Numba's random number generator.
    """
    np.random.seed(seed)
    capacities = np.array([100.0, 20.0, 10.0])
    values = np.full((agent_count, 3), REWARD_OFFSET)
    played = np.zeros(agent_count, np.int64)
    greedy_counts, played_counts, total_error = np.zeros(3), np.zeros(3), 0.0
    for step in range(step_count):
        greedy_counts[:], played_counts[:] = 0, 0
        for agent in range(agent_count):
            best, tie_count = 0, 1
            for choice in range(1, 3):
                if values[agent, choice] > values[agent, best]:
                    best, tie_count = choice, 1
                elif values[agent, choice] == values[agent, best]:
                    tie_count += 1
                    if np.random.random() * tie_count < 1:
                        best = choice
            greedy_counts[best] += 1
            played[agent] = np.random.randint(3) if np.random.random() < epsilon else best
            played_counts[played[agent]] += 1
        choice_rewards = REWARD_OFFSET - played_counts / capacities
        for agent in range(agent_count):
            choice = played[agent]
            reward = choice_rewards[choice]
            if noise is not None:  # Numba removes this branch when it compiles for None
                reward += np.random.normal(0, noise)
            values[agent, choice] += ALPHA * (reward - values[agent, choice])
        if step >= step_count // 2:
            total_error += (
                (greedy_counts - agent_count * capacities / capacities.sum()) ** 2
            ).sum()
        capacities[2] = 1 + abs(capacities[2] + np.random.uniform(-DRIFT, DRIFT) - 1)
    return total_error / (step_count - step_count // 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=100)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=64)
    parser.add_argument("--epsilon", type=float, default=0.01)
    parser.add_argument("--noise", type=float)
    args = parser.parse_args()

    simulate_greedy_error(2, 2, 0.5, args.noise, 0)  # compile
    start_time = time.perf_counter()
    errors = [
        simulate_greedy_error(args.agents, args.steps, args.epsilon, args.noise, seed)
        for seed in range(args.runs)
    ]
    seconds = time.perf_counter() - start_time
    report = {
        "ns_per_agent_step": round(1e9 * seconds / (args.agents * args.steps * args.runs), 2),
        "greedy_error": round(float(np.mean(errors)), 2),
        "standard_error": round(float(np.std(errors) / len(errors) ** 0.5), 2),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
