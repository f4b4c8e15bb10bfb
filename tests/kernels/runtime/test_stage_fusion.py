"""Fusing two stages into one compiled loop."""

import gc

import numpy as np

from mal_kernels.runtime.stages import call_stage, fuse_stages, stage


@stage
def _append_digits(first, entry, digits):
    digits[0] = 100 * digits[0] + 10 * first + entry


@stage
def _call_inner_stage(first, entry, inner_stage):
    call_stage(inner_stage, 9, entry)


def test_fused_stages_alternate_and_keep_their_arguments_alive():
    digits = np.zeros(1, np.int64)
    fused_loop = fuse_stages(_append_digits(digits), _call_inner_stage(_append_digits(digits)))
    fused_loop(0, 0)
    gc.collect()
    # These arrays would reuse the memory of a binding that was freed prematurely.
    canaries = [np.zeros(512, np.intp) for _ in range(50)]
    fused_loop(3, 2)
    assert digits[0] == 30_90_41_91
    assert not np.any(canaries)
