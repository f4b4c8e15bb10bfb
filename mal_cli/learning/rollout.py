"""Playing and scoring a batch of teams, on one thread or several."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from mal_kernels.runtime.lanes import Array
from mal_kernels.runtime.stages import Loop, Step

from .environment import BatchedEnvironment
from .problem import LearningProblem
from .rewards.base import Credit, ExactReward
from .run import RunContext

_MIN_THREADED_SECONDS = 1e-3  # of an iteration; a shorter one doesn't repay the synchronisation


def _bind_play_and_score(
    problem: LearningProblem, environment: BatchedEnvironment, weights: Array
) -> list[Step]:
    act = problem.policy.bind_act(environment, weights)
    rollout = environment.bind_rollout(act, problem.reward.reads_last_state)
    return [rollout, environment.scorer.bind_score()]


def _bind_threads(run: RunContext, loops: list[Loop]) -> Step:
    """Return a step that runs `loops` concurrently, the last one on the calling thread."""
    executor = run.exit_stack.enter_context(ThreadPoolExecutor(len(loops) - 1))

    def run_loops(*counters: int) -> None:
        futures = [executor.submit(loop.run) for loop in loops[:-1]]
        loops[-1].run()
        for future in futures:
            future.result()

    return run_loops


def bind_evaluation(
    run: RunContext,
    problem: LearningProblem,
    environment: BatchedEnvironment,
    weights: Array,
    credit: Credit,
) -> tuple[list[Step], list[Step]]:
    """Return the steps that play and score `environment`, and those that then fill `credit`.

    `problem` gives the reward and the policy, whose `weights` are [block, policy, weight, lane]. If
    `run` has several threads and the work repays it, each plays some of the blocks, and computes
    their credit too if the reward is exact.
    """
    reward, block_count = problem.reward, environment.block_count
    thread_count = min(run.thread_count, block_count) if problem.factory.is_splittable else 1
    seconds = problem.estimate_iteration_seconds(run.team_count)
    if thread_count == 1 or seconds < _MIN_THREADED_SECONDS:
        play_steps = _bind_play_and_score(problem, environment, weights)
        return play_steps, reward.bind_credit(run, environment, credit)

    loops = []
    edges = [block_count * thread // thread_count for thread in range(thread_count + 1)]
    for blocks in (slice(first, stop) for first, stop in pairwise(edges)):
        selection = environment.select_blocks(blocks)
        steps = _bind_play_and_score(problem, selection, weights[blocks])
        if isinstance(reward, ExactReward):
            steps += reward.bind_fitness(selection.scorer, credit.fitness[blocks])
        loops.append(Loop(*steps))
    is_credited = isinstance(reward, ExactReward)
    credit_steps = [] if is_credited else reward.bind_credit(run, environment, credit)
    return [_bind_threads(run, loops)], credit_steps
