"""Arrays for learners that store their agents in SIMD blocks, one vector lane per agent."""

from typing import TYPE_CHECKING

from .learner import AgentGroup, ValueLearner

if TYPE_CHECKING:
    from mal_kernels.popgame.learners.simd_agents import SimdGroup
    from mal_kernels.runtime.lanes import Array

    from ...engine import RunState

# The kernels are specialised for the choice counts of the paper's game and of the bar problem.
_STATIC_CHOICE_COUNTS = 3, 6


def allocate_agent_blocks(agent_count: int, *shape: int, fill: float = 0.0) -> "Array":
    """Return an aligned array [block, *shape, lane] of `fill`, for `agent_count` agents."""
    from mal_kernels.runtime.lanes import allocate_vectors
    from mal_kernels.runtime.simd_bitwise import FLOAT64_LANES

    array = allocate_vectors(-(-agent_count // FLOAT64_LANES), *shape, dtype=float)
    if fill:  # zero pages are not committed until they are used
        array[...] = fill
    return array


def create_stream_state() -> "RunState":
    """Return the state of one random stream per lane, which the stage seeds in its first call."""
    return {"streams": allocate_agent_blocks(1, 4)[0].view("uint64")}


def create_value_state(learner: ValueLearner, agent_count: int, choice_count: int) -> "RunState":
    """Return the initial state of `learner` for `agent_count` agents and `choice_count` choices."""
    import numpy as np

    return create_stream_state() | {
        "values": allocate_agent_blocks(agent_count, choice_count, fill=learner.initial_value),
        "playing": allocate_agent_blocks(agent_count),  # each agent's current choice
        "alpha": np.array([learner.alpha]),
    }


def bind_simd_group(group: AgentGroup, noise_draws_per_agent: int = 1) -> "SimdGroup":
    """Return the kernel argument for `group`, with `noise_draws_per_agent` noise values a step.

    Unaligned vector arrays in `group.state` are replaced by aligned copies, so call this before
    reading any array from `group.state`.
    """
    from mal_kernels.popgame.learners.simd_agents import SimdGroup
    from mal_kernels.runtime.lanes import allocate_vectors
    from mal_kernels.runtime.simd_bitwise import FLOAT64_LANES
    from mal_kernels.runtime.specialisation import get_static_size, specialise_record
    from mal_kernels.runtime.vector import VECTOR_BYTES

    state, feedback = group.state, group.feedback
    for name, array in state.items():
        if array.shape[-1] == FLOAT64_LANES and array.ctypes.data % VECTOR_BYTES:
            state[name] = allocate_vectors(*array.shape[:-1], dtype=array.dtype)
            state[name][...] = array
    block_count = -(-group.agent_count // FLOAT64_LANES)
    noise_row_count = noise_draws_per_agent * block_count if feedback.noise_std else 0
    simd_group = SimdGroup(
        static_choice_count=get_static_size(group.choice_count, *_STATIC_CHOICE_COUNTS),
        is_noisy=feedback.noise_std > 0,
        noise_std=float(feedback.noise_std),
        agent_count=float(group.agent_count),
        rng=group.rng,
        lane_rng_words=state["streams"],
        lane_rngs=state["streams"].view(float),
        noise=allocate_vectors(noise_row_count + noise_row_count % 2, dtype=float),
        reward=feedback.reward,
        joining_reward=feedback.joining_reward,
        played_counts=group.counts.played,
        greedy_counts=group.counts.greedy,
    )
    return specialise_record(simd_group)
