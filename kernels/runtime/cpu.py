"""Detection of the target CPU's SIMD instruction sets."""

from llvmlite import binding
from numba.core.registry import cpu_target

_PROBE_IR = """define <16 x i32> @add(<16 x i32> %a, <16 x i32> %b) {
  %sum = add <16 x i32> %a, %b
  ret <16 x i32> %sum
}"""


def _compile_probe() -> str:
    """Return the assembly of a 512-bit vector addition on the target CPU.

    A CPU name implies features that its feature string may omit, and LLVM resolves them.
    """
    triple, cpu_name, features = cpu_target.target_context.codegen().magic_tuple()
    target = binding.Target.from_triple(triple)
    machine = target.create_target_machine(cpu=cpu_name, features=features)
    return str(machine.emit_assembly(binding.parse_assembly(_PROBE_IR)))


_ADD_INSTRUCTIONS = [line for line in _compile_probe().splitlines() if "vpaddd" in line]
HAS_AVX512 = any("zmm" in line for line in _ADD_INSTRUCTIONS)
HAS_AVX2 = HAS_AVX512 or any("ymm" in line for line in _ADD_INSTRUCTIONS)
