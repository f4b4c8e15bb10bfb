"""A Numba pipeline that disables unrolling of loops whose trip count is not a constant.

The kernels' loops are short and already vectorised, so runtime unrolling adds a sixth to their
time. LLVM's global option for this would also affect the user's Numba code, so each loop is marked
with metadata instead.
"""

from typing import Any

from llvmlite import ir
from numba.core import compiler, compiler_machinery, lowering, typed_passes


class _NoRuntimeUnrollLower(lowering.Lower):
    def post_lower(self) -> None:
        """Attach loop metadata to every back edge, which is a branch to a visited basic block."""
        super().post_lower()
        module = self.module
        hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        # By the id of each visited basic block: the metadata of the loop that it heads, or None.
        loop_metadata: dict[int, Any] = {}
        for block in self.function.blocks:
            loop_metadata[id(block)] = None
            for target_id in map(id, block.terminator.operands if block.terminator else ()):
                if target_id not in loop_metadata:
                    continue
                if loop_metadata[target_id] is None:
                    node = ir.MDValue(module, [], str(len(module.metadata)))
                    node.operands = node, hint  # LLVM requires a self-reference first.
                    loop_metadata[target_id] = node
                block.terminator.set_metadata("llvm.loop", loop_metadata[target_id])


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _NoRuntimeUnrollPass(typed_passes.NativeLowering):
    _name = "mal_lowering"
    lowering_class = _NoRuntimeUnrollLower


class NoRuntimeUnrollCompiler(compiler.CompilerBase):
    """Numba's nopython compiler, with runtime loop unrolling disabled."""

    def define_pipelines(self) -> list[Any]:
        """Return the nopython pipeline with its lowering pass replaced."""
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        for index, (pass_class, description) in enumerate(pipeline.passes):
            if pass_class is typed_passes.NativeLowering:
                pipeline.passes[index] = _NoRuntimeUnrollPass, description
        pipeline.finalize()
        return [pipeline]
