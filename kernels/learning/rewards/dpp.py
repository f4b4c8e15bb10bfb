"""The search of D++, written once for NumPy arrays and for vectors in kernels."""

from collections.abc import Callable
from math import inf
from typing import Any


def make_dpp_search(
    compute_gain: Callable[[Any, int], Any],
    where: Callable[..., Any],
    is_any_true: Callable[[Any], Any],
) -> Callable[[Any, Any, int, int], Any]:
    """Return the search for one type of batch. A kernel compiles the result with `inline`.

    Args:
        compute_gain: Takes (context, copy_count), and returns the increase of each team's score
            if `copy_count` copies of the agent are added.
        where: Elementwise selection for that type, such as `np.where`.
        is_any_true: Whether any element of a comparison holds, such as `np.any`.
    """

    def search_dpp(context: Any, difference: Any, teammate_count: int, max_copy_count: int) -> Any:
        """Return one agent's D++ in each team, given its D in `difference`.

        If `teammate_count` copies gain more per copy than D, D++ is the gain per copy of the fewest
        copies that do. Otherwise it is D. Copies beyond `max_copy_count`, which is between 1 and
        `teammate_count`, must not change the score, and if there are any, the gain must not be
        negative. `context` is passed to `compute_gain`.
        """
        full_gain = compute_gain(context, max_copy_count)
        is_improvable = full_gain / teammate_count > difference
        # The search of a team has ended once its reward exceeds `threshold`.
        reward, threshold = difference, where(is_improvable, difference, -inf)
        for copy_count in range(1, max_copy_count + 1):
            if not is_any_true(reward <= threshold):
                break
            is_last = copy_count == max_copy_count
            gain = (full_gain if is_last else compute_gain(context, copy_count)) / copy_count
            reward = where(reward <= threshold, where(gain > difference, gain, reward), reward)
        return reward

    return search_dpp
