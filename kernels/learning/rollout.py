"""The episode loop. The stages of the environment and the policy take (block, step)."""

from ..runtime.stages import Stage, call_stage, stage


@stage
def play_episodes(
    _: int,
    __: int,
    reset: Stage,
    observe: Stage,
    act: Stage,
    advance: Stage,
    block_count: int,
    step_count: int,
    observes_last_state: bool,
) -> None:
    """Play `step_count` steps in each of `block_count` blocks.

    Each block runs `reset`, and then `observe`, `act` and `advance` for each step. With
    `observes_last_state`, the state after the last step is observed too.
    """
    for block in range(block_count):
        call_stage(reset, block, 0)
        for step in range(step_count):
            call_stage(observe, block, step)
            call_stage(act, block, step)
            call_stage(advance, block, step)
        if observes_last_state:
            call_stage(observe, block, step_count)


@stage
def advance_episodes(
    step: int, _: int, reset: Stage, observe: Stage, advance: Stage, block_count: int
) -> None:
    """Bring each of `block_count` blocks to `step`, and run `observe` there.

    Step 0 runs `reset`. Any other runs `advance` with the actions for `step - 1`, which the caller
    has written in place of a policy.
    """
    for block in range(block_count):
        if step == 0:
            call_stage(reset, block, 0)
        else:
            call_stage(advance, block, step - 1)
        call_stage(observe, block, step)
