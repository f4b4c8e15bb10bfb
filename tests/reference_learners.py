"""Scalar reference implementations of the population game's learners.

They share no code with the kernels, but consume random numbers in the same order. Agent i draws
from lane stream i mod 8, and the last block of 8 is padded with agents that learn but are never
counted.
"""

import math
from types import SimpleNamespace

import numpy as np

BLOCK_SIZE = 8


def make_bit_generator(state_words):
    """Return an SFC64 generator whose state is the four `state_words`."""
    bit_generator = np.random.SFC64()
    state = {"state": np.array(state_words, np.uint64)}
    bit_generator.state = bit_generator.state | {"state": state}
    return bit_generator


class ReferenceLearner:
    """A group of agents. The base class implements a value learner, except for exploration.

    Args:
        rng_words: The four state words of the group's random stream.
        agent_count: The number of agents.
        choice_count: The number of choices.
        noise_std: The standard deviation of the reward noise.
        **parameters: The learner's settings, which become attributes.
    """

    noise_samples_per_step = 1  # for each agent

    def __init__(self, rng_words, agent_count, choice_count, noise_std, **parameters):
        self.__dict__.update(parameters)
        self.choice_count, self.noise_std = choice_count, noise_std
        bit_generator = make_bit_generator(rng_words)
        lane_words = bit_generator.random_raw(4 * BLOCK_SIZE).reshape(4, BLOCK_SIZE).T
        self.lane_rngs = [make_bit_generator(words) for words in lane_words]
        self.rng = np.random.Generator(bit_generator)
        block_count = math.ceil(agent_count / BLOCK_SIZE)
        self.blocks = [[self.create_agent() for _ in range(BLOCK_SIZE)] for _ in range(block_count)]
        self.agents = [agent for block in self.blocks for agent in block][:agent_count]
        self.make_initial_choices()

    def create_agent(self):
        """Return the initial state of one agent."""
        return SimpleNamespace(values=[self.initial_value] * self.choice_count, epsilon=1.0)

    def make_initial_choices(self):
        """Set each agent's `played_choice` and `greedy_choice` for step 0."""
        self.make_choices()

    def draw_uniforms(self):
        """Return a 52-bit uniform variate per lane."""
        return [(rng.random_raw() >> 12) / 2**52 for rng in self.lane_rngs]

    def draw_uniform_pairs(self):
        """Return two 32-bit uniform variates per lane."""
        return [
            [half_word / 2**32 for half_word in divmod(rng.random_raw(), 2**32)]
            for rng in self.lane_rngs
        ]

    def draw_noise(self):
        """Return one step's reward noise as [block, sample, lane], by the Box–Muller transform."""
        shape = len(self.blocks), self.noise_samples_per_step, BLOCK_SIZE
        if not self.noise_std:
            return np.zeros(shape)
        rows, row_count = [], shape[0] * shape[1]
        while len(rows) < row_count:
            polar = [
                (self.noise_std * math.sqrt(-2 * math.log(1 - u)), 2 * math.pi * (v - 0.5))
                for u, v in self.draw_uniform_pairs()
            ]
            rows.append([radius * math.cos(angle) for radius, angle in polar])
            rows.append([radius * math.sin(angle) for radius, angle in polar])
        return np.reshape(rows[:row_count], shape)

    def find_greedy_choices(self, block):
        """Return the argmax choice of each agent in `block`. All lanes draw if any has a tie."""
        maximal_choices = [
            [choice for choice, value in enumerate(agent.values) if value == max(agent.values)]
            for agent in block
        ]
        has_tie = any(len(choices) > 1 for choices in maximal_choices)
        variates = self.draw_uniforms() if has_tie else [0] * BLOCK_SIZE
        return [
            choices[int(variate * len(choices))]
            for choices, variate in zip(maximal_choices, variates)
        ]

    def update_value(self, agent, choice, reward):
        """Move `agent`'s Q-value of `choice` towards `reward`, and return the change."""
        change = self.alpha * self.alpha_decay**self.step_index * (reward - agent.values[choice])
        agent.values[choice] += change
        return change

    def update_agent(self, agent, reward):
        """Update `agent` with the `reward` of its played choice."""
        self.update_value(agent, agent.played_choice, reward)

    def sample_choice(self, agent, variate):
        """Return the choice that `agent` plays, given a uniform `variate`."""
        raise NotImplementedError

    def step(self, step_index, rewards, joining_rewards):
        """Learn from the per-choice `rewards` and `joining_rewards` of `step_index`, and choose."""
        self.step_index = step_index
        for block, (block_noise,) in zip(self.blocks, self.draw_noise()):
            for agent, noise in zip(block, block_noise):
                self.update_agent(agent, rewards[agent.played_choice] + noise)
        self.make_choices()

    def make_choices(self):
        """Set each agent's `played_choice` and `greedy_choice` for the next step."""
        for block in self.blocks:
            greedy_choices = self.find_greedy_choices(block)
            for agent, greedy_choice, variate in zip(block, greedy_choices, self.draw_uniforms()):
                agent.greedy_choice = greedy_choice
                agent.played_choice = self.sample_choice(agent, variate)

    def count_choices(self):
        """Return the number of agents as [(played, greedy), choice]."""
        played_choices = [agent.played_choice for agent in self.agents]
        greedy_choices = [agent.greedy_choice for agent in self.agents]
        return [
            [choices.count(choice) for choice in range(self.choice_count)]
            for choices in (played_choices, greedy_choices)
        ]


class ReferenceBoltzmann(ReferenceLearner):
    def sample_choice(self, agent, variate):
        weights = np.exp((np.array(agent.values) - max(agent.values)) / self.temperature)
        return int(np.searchsorted(weights.cumsum() / weights.sum(), variate, "right"))


class ReferenceVdbe(ReferenceLearner):
    def update_agent(self, agent, reward):
        # Tokic's (2010) form of the update; the kernel uses the equivalent tanh.
        change = self.update_value(agent, agent.played_choice, reward)
        weight = math.exp(-abs(change) / self.vdbe_sigma)
        delta = 1 / self.choice_count
        agent.epsilon = delta * (1 - weight) / (1 + weight) + (1 - delta) * agent.epsilon

    def sample_choice(self, agent, variate):
        if variate < agent.epsilon:
            return int(variate / agent.epsilon * self.choice_count)
        return agent.greedy_choice


class ReferenceClean(ReferenceLearner):
    noise_samples_per_step = 2  # for the actual and the counterfactual reward

    def make_initial_choices(self):
        for block in self.blocks:
            for agent, greedy_choice in zip(block, self.find_greedy_choices(block)):
                agent.played_choice = agent.greedy_choice = greedy_choice

    def step(self, step_index, rewards, joining_rewards):
        self.step_index = step_index
        for block, block_noise in zip(self.blocks, self.draw_noise()):
            explore_variates, switch_variates = zip(*self.draw_uniform_pairs())
            for agent, variate, noises in zip(block, explore_variates, block_noise.T):
                noise, private_noise = noises
                self.update_agent(agent, rewards[agent.played_choice] + noise)
                if variate < self.private_epsilon:
                    choice = int(variate / self.private_epsilon * self.choice_count)
                    if choice != agent.played_choice:
                        self.update_value(agent, choice, joining_rewards[choice] + private_noise)
            switch_mask = [variate < self.switch_chance for variate in switch_variates]
            if any(switch_mask):
                greedy_choices = self.find_greedy_choices(block)
                for agent, greedy_choice, is_switching in zip(block, greedy_choices, switch_mask):
                    if is_switching:
                        agent.played_choice = agent.greedy_choice = greedy_choice


class ReferenceTrial(ReferenceLearner):
    """An agent's `greedy_choice` is its incumbent. It is in a trial while it plays another."""

    def create_agent(self):
        return SimpleNamespace(
            fast_mean=0.0,
            slow_mean=0.0,
            second_moment=0.0,
            fourth_moment=0.0,
            epsilon=0.003,
            previous_incumbent=None,
            bonuses={},
        )

    def make_initial_choices(self):
        self.success_count = self.failure_count = 0
        for agent in self.agents:
            agent.played_choice = agent.greedy_choice = int(self.rng.random() * self.choice_count)
            agent.timer = self.rng.random()

    def step(self, step_index, rewards, joining_rewards):
        for agent, noise in zip(self.agents, self.draw_noise().ravel()):
            agent.epsilon *= ((step_index + 1000) / (step_index + 1001)) ** 2
            reward = rewards[agent.played_choice] + noise
            if agent.played_choice == agent.greedy_choice:
                self.update_statistics(agent, step_index, reward)
                if agent.timer < 0:
                    self.start_trial(agent)
            else:
                self.update_trial(agent, reward)

    def update_statistics(self, agent, step_index, reward):
        """Update the averages and the timer of `agent` with its `reward` in `step_index`."""
        error, mean_gap = reward - agent.fast_mean, agent.slow_mean - agent.fast_mean
        agent.fast_mean += max(0.17, 1 / (step_index + 1)) * error
        agent.slow_mean += max(0.0015, 1 / (step_index + 1)) * (reward - agent.slow_mean)
        if step_index:
            moment_rate = max(0.0015, 1 / step_index)
            agent.second_moment += moment_rate * (error**2 - agent.second_moment)
            agent.fourth_moment += moment_rate * (error**4 - agent.fourth_moment)
        sigma, rate_multiplier = math.sqrt(agent.second_moment), 1
        if sigma:
            weighted_gap = 2 * mean_gap if mean_gap > 0 else -0.75 * mean_gap
            weighted_drop = 3 * max(0, -error - 1.6 * sigma)
            rate_multiplier = min(30, 1 + (weighted_gap + weighted_drop) / sigma)
        agent.timer -= (self.trial_floor + agent.epsilon) * rate_multiplier

    def start_trial(self, agent):
        """Estimate the bonus of `agent`'s incumbent, and draw its candidate."""
        squared_jump = 0
        if agent.second_moment:
            squared_jump = agent.fourth_moment / agent.second_moment - 3.5 * agent.second_moment
        agent.bonuses[agent.greedy_choice] = 0.55 * math.sqrt(max(squared_jump, 0))
        if agent.previous_incumbent is not None and self.rng.random() < 0.7:
            agent.played_choice = agent.previous_incumbent
        else:
            candidates = [
                choice for choice in range(self.choice_count) if choice != agent.greedy_choice
            ]
            agent.played_choice = candidates[int(self.rng.random() * len(candidates))]
        agent.trial_rewards = []

    def update_trial(self, agent, reward):
        """Add `reward` to the trial of `agent`, and end the trial if the test is decided."""
        sigma = math.sqrt(agent.second_moment)
        low, high = agent.fast_mean - 0.3 * sigma, agent.fast_mean + 0.3 * sigma
        incumbent_bonus = agent.bonuses[agent.greedy_choice]
        candidate_bonus = agent.bonuses.get(agent.played_choice, 0.35 * incumbent_bonus)
        threshold = min(max(agent.slow_mean, low), high) + (incumbent_bonus - candidate_bonus)
        agent.trial_rewards.append(reward)
        gain = sum(trial_reward - threshold for trial_reward in agent.trial_rewards)
        if gain <= 0:
            agent.epsilon *= 1 - (min(-0.04 * gain / sigma, 0.2) if sigma else 0.2)
            agent.played_choice = agent.greedy_choice
            agent.timer = 0.5 + self.rng.random()
            self.failure_count += 1
        elif gain > self.trial_evidence * sigma:
            agent.fast_mean = agent.slow_mean = sum(agent.trial_rewards) / len(agent.trial_rewards)
            agent.previous_incumbent, agent.greedy_choice = agent.greedy_choice, agent.played_choice
            agent.fourth_moment = 0.0
            agent.timer = 0.5 + self.rng.random()
            agent.epsilon += 0.001
            self.success_count += 1


REFERENCE_LEARNERS = {
    "boltzmann": ReferenceBoltzmann,
    "vdbe": ReferenceVdbe,
    "clean": ReferenceClean,
    "trial": ReferenceTrial,
}
