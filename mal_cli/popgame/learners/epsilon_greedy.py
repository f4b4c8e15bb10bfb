"""The paper's learner: ε-greedy on an exponential moving average of each choice's reward."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from .learner import AgentGroup, EpsilonLearner

if TYPE_CHECKING:
    from mal_kernels.popgame.learners.epsilon_greedy import EpsilonGreedyParameters, Explorers
    from mal_kernels.popgame.learners.greedy_buckets import GreedyBuckets
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Stage, Step

    from ...engine import RunState


class EpsilonGreedyWorkspace(NamedTuple):
    """Working arrays. The empty ones are placeholders for arrays of a run's state."""

    buckets: "GreedyBuckets"
    explorers: "Explorers"


@dataclass(frozen=True)
class EpsilonGreedy(EpsilonLearner):
    name = "epsilon-greedy"

    def estimate_bytes(self, agent_count: int, choice_count: int) -> tuple[int, int]:
        return agent_count * (8 * choice_count + 12), agent_count * (20 * choice_count + 40)

    def create_paper_state(self, agent_count: int, choice_count: int) -> "RunState":
        """Return the state for `bind_paper_game`: `agent_count` agents, `choice_count` choices."""
        import numpy as np

        greedy_counts = np.zeros(choice_count, np.int64)
        greedy_counts[0] = agent_count  # until the initial choices are sampled
        return {
            "values": np.full((agent_count, choice_count), self.initial_value),
            "count": greedy_counts,
            "order": np.arange(agent_count, dtype=np.uint32),  # agents sorted by greedy choice
            "waiting": np.zeros(2, np.int64),  # agents to skip before each of the next 2 explorers
        }

    def create_state(self, agent_count: int, choice_count: int) -> "RunState":
        import numpy as np

        return self.create_paper_state(agent_count, choice_count) | {
            "plays": np.zeros((agent_count, 2), np.uint32),  # [explorer, (agent, choice)]
            "exploring": np.zeros(1, np.int64),  # the number of explorers
            "decayed": np.ones(2),  # the cumulative decay factors of α and ε
        }

    @staticmethod
    def create_workspace(agent_count: int, choice_count: int) -> EpsilonGreedyWorkspace:
        """Allocate the working arrays for `agent_count` agents and `choice_count` choices."""
        import numpy as np

        from mal_kernels.popgame.learners.epsilon_greedy import Explorers
        from mal_kernels.popgame.learners.greedy_buckets import (
            PREFETCH_MIN_AGENT_COUNT,
            SLOTS_PER_VECTOR,
            GreedyBuckets,
        )
        from mal_kernels.runtime.lanes import allocate_vectors

        vector_count = -(-agent_count // SLOTS_PER_VECTOR) + 1
        placeholder = np.empty(0)

        def allocate_agent_rows(*shape: int) -> "Array":
            return allocate_vectors(*shape, vector_count, dtype=np.float64).reshape(*shape, -1)

        buckets = GreedyBuckets(
            choice_count=choice_count,
            is_large=agent_count >= PREFETCH_MIN_AGENT_COUNT,
            values=placeholder,
            locations=np.zeros((agent_count, 2), np.uint32),
            sizes=placeholder,
            agent_indices=np.zeros((choice_count, vector_count * SLOTS_PER_VECTOR), np.uint32),
            greedy_values=allocate_agent_rows(choice_count),
            runner_up_values=allocate_agent_rows(choice_count),
            flagged_agents=np.zeros(2 * agent_count, np.uint32),
            noise=allocate_agent_rows(),
        )
        explorers = Explorers(
            gaps=placeholder,
            actions=np.zeros((agent_count, 2), np.uint32),
            saved_values=np.zeros(agent_count),
        )
        return EpsilonGreedyWorkspace(buckets, explorers)

    def _create_update_rule(self, epsilon: float, choice_count: int) -> "EpsilonGreedyParameters":
        from mal_kernels.popgame.learners.epsilon_greedy import EpsilonGreedyParameters
        from mal_kernels.runtime.sampling import compute_geometric_scale

        non_greedy_probability = epsilon * (1 - 1 / choice_count)
        return EpsilonGreedyParameters(self.alpha, compute_geometric_scale(non_greedy_probability))

    def bind_stage(self, group: AgentGroup) -> "Step":
        from mal_kernels.popgame.learners.epsilon_greedy import step_epsilon_greedy

        state = group.state
        workspace = self.create_workspace(group.agent_count, group.choice_count)
        has_started = bool(group.counts.played.any())
        initial_stage, buckets, explorers = _bind_workspace(
            workspace, state, group.rng, has_started, group.exit_stack
        )
        return step_epsilon_greedy(
            group.rng,
            group.feedback,
            group.counts,
            self._create_update_rule(group.epsilon, group.choice_count),
            (self.alpha_decay, self.epsilon_decay),
            state["decayed"],
            buckets,
            explorers._replace(actions=state["plays"]),
            state["exploring"],
            initial_stage,
        )

    def bind_paper_game(
        self,
        epsilon: float,
        state: "RunState",
        workspace: EpsilonGreedyWorkspace,
        game_arguments: tuple[Any, ...],
        exit_stack: ExitStack,
    ) -> "tuple[Stage, Stage]":
        """Bind the kernel that both plays the paper's game and updates the agents.

        Args:
            epsilon: The exploration probability.
            state: The run's state, including the arrays of `create_paper_state`.
            workspace: The working arrays, from `create_workspace`.
            game_arguments: The kernel's leading arguments, which describe the game.
            exit_stack: Receives the callback that writes `workspace` back to `state`.

        Returns:
            The stage that samples the initial choices, and the stage that plays a range of steps.
        """
        from mal_kernels.popgame.learners.epsilon_greedy import play_epsilon_greedy

        has_started = bool(state["done"] > 0)
        initial_stage, buckets, explorers = _bind_workspace(
            workspace, state, state["rng"], has_started, exit_stack
        )
        rule = self._create_update_rule(epsilon, buckets.choice_count)
        arguments = *game_arguments, rule, buckets, explorers
        return initial_stage, play_epsilon_greedy(*arguments)

    @staticmethod
    def split_values_by_greedy_choice(state: "RunState") -> "list[Array]":
        """Return, per choice, the values [agent, choice] of the agents of `state` greedy on it."""
        import numpy as np

        return np.split(state["values"][state["order"]], state["count"].cumsum()[:-1])


def _bind_workspace(
    workspace: EpsilonGreedyWorkspace,
    state: "RunState",
    rng: "Array",
    has_started: bool,
    exit_stack: ExitStack,
) -> "tuple[Stage, GreedyBuckets, Explorers]":
    """Return the stage that initialises a run, and `workspace` bound to the arrays of `state`.

    If the run `has_started`, the buckets are rebuilt from `state` immediately.
    """
    from mal_kernels.popgame.learners.greedy_buckets import build_buckets, flush_buckets

    buckets = workspace.buckets._replace(values=state["values"], sizes=state["count"])
    initial_stage = build_buckets(rng, buckets, state["order"])
    if has_started:
        initial_stage(1)
    exit_stack.callback(flush_buckets, buckets, state["order"])
    return initial_stage, buckets, workspace.explorers._replace(gaps=state["waiting"])
