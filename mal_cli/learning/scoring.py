"""The part of an environment that scores recorded episodes, and their counterfactuals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mal_kernels.learning.rewards.dpp import make_dpp_search
from mal_kernels.runtime.lanes import Array, from_lanes, to_lanes
from mal_kernels.runtime.stages import Step


class Counterfactuals(ABC):
    """The scores that some teams' episodes would have with other agents. Arrays are NumPy's.

    The episodes are scored again, not played again: each agent keeps its recorded behaviour.
    """

    agent_count: int

    @abstractmethod
    def score_agents(self, agents: Sequence[int]) -> Array:
        """Return [team]: the scores with only `agents`, each as often as it is listed.

        `agents` is empty for the D of a single agent, and has up to 2 × `agent_count` − 1 elements
        for D++. With each agent once, the result must equal the scorer's `scores`.
        """

    @abstractmethod
    def score_with_idle_agent(self, agent: int) -> Array:
        """Return [team]: the scores if `agent` had remained in its initial state."""

    def compute_differences(self, scores: Array, is_idle: bool) -> Array:
        """Return D, [team, agent], from the actual `scores`, [team].

        With `is_idle` an agent remains in its initial state, and otherwise it is removed.
        """
        agents = range(self.agent_count)
        baselines = [
            (
                self.score_with_idle_agent(agent)
                if is_idle
                else self.score_agents([other for other in agents if other != agent])
            )
            for agent in agents
        ]
        return scores[:, None] - np.stack(baselines, 1)

    def compute_dpp(self, scores: Array, is_idle: bool) -> Array:
        """Return D++, [team, agent], with `scores` and `is_idle` as for `compute_differences`."""
        differences, agents = self.compute_differences(scores, is_idle), range(self.agent_count)
        if (teammate_count := self.agent_count - 1) == 0:
            return differences

        def compute_gain(agent: int, copy_count: int) -> Array:
            return self.score_agents([*agents, *[agent] * copy_count]) - scores

        search_dpp = make_dpp_search(compute_gain, np.where, np.any)
        rewards = [
            search_dpp(agent, differences[:, agent], teammate_count, teammate_count)
            for agent in agents
        ]
        return np.stack(rewards, 1)

    def compute_local_rewards(self) -> Array:
        """Return [team, agent]: the score that each agent would have alone."""
        return np.stack([self.score_agents([agent]) for agent in range(self.agent_count)], 1)


class Scorer(ABC):
    """Computes G for a batch of recorded episodes, one for each team.

    The three counterfactual rewards are computed through `iterate_counterfactuals`. A subclass may
    override them with kernels. Their steps run after that of `bind_score`, and write `fitness`,
    [block, agent, lane].

    The trajectories may hold only the latest step, so the environment must record separately
    whatever its scorer needs.
    """

    team_count: int  # without the lanes that pad the last block
    step_scores: Array  # [block, step, lane]: G after each step
    scores: Array  # [block, lane]: each episode's score

    @abstractmethod
    def bind_score(self) -> Step:
        """Return the step that fills `step_scores` and `scores` for all blocks.

        It may be a stage or a Python function, and must not depend on its two counters. After an
        episode's last step, it must write 0 to `step_scores`.
        """

    @abstractmethod
    def iterate_counterfactuals(self) -> Iterator[tuple[slice, Counterfactuals]]:
        """Yield consecutive ranges of teams, each with the counterfactuals of its episodes.

        The ranges cover teams 0 to `team_count` − 1, in order. A single range is enough.
        """

    def bind_differences(self, fitness: Array, is_idle: bool) -> list[Step]:
        """Return the steps that write D to `fitness`. `is_idle` idles an agent, not removes it."""
        return self._bind_counterfactual_credit(
            lambda episodes, scores: episodes.compute_differences(scores, is_idle), fitness
        )

    def bind_dpp(self, fitness: Array, is_idle: bool) -> list[Step]:
        """Return the steps that write D++ to `fitness`. `is_idle` applies to its D."""
        return self._bind_counterfactual_credit(
            lambda episodes, scores: episodes.compute_dpp(scores, is_idle), fitness
        )

    def bind_local_rewards(self, fitness: Array) -> list[Step]:
        """Return the steps that write each agent's local reward to `fitness`."""
        return self._bind_counterfactual_credit(
            lambda episodes, _: episodes.compute_local_rewards(), fitness
        )

    def _bind_counterfactual_credit(
        self, compute_credit: Callable[[Counterfactuals, Array], Array], fitness: Array
    ) -> list[Step]:
        def write_fitness(*counters: int) -> None:
            scores = self.get_scores()
            credits = [
                compute_credit(episodes, scores[teams])
                for teams, episodes in self.iterate_counterfactuals()
            ]
            fitness[:] = to_lanes(np.concatenate(credits))

        return [write_fitness]

    def get_scores(self) -> Array:
        """Return a copy of `scores` as [team]."""
        return from_lanes(self.scores, self.team_count)

    def get_step_scores(self) -> Array:
        """Return a copy of `step_scores` as [team, step]."""
        return from_lanes(self.step_scores, self.team_count)

    def compute_scores(self) -> Array:
        """Score the episodes now, and return `get_scores()`."""
        self.bind_score()(0, 0)
        return self.get_scores()
