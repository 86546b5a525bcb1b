"""Every figure is counted from the timing table in docs/measuring.md. The call is a taken branch."""

import pytest

from owc_embed.common.errors import OwcError
from owc_embed.toolchain.emulator import CallCost
from tests.toolchain.snippets import assemble_function

ARM_LOOP = "movs r1, #10; 1: subs r1, #1; bne 1b; bx lr"
LOADS = "ldr r1, [r0]; ldr r2, [r0, #4]; str r2, [r0]; ldrb r3, [r0]; bx lr"
MULTIPLIES = (
    "mul r1, r2, r3; mla r1, r2, r3, r1; mls r1, r2, r3, r1; "
    "umull r0, r1, r2, r3; smull r0, r1, r2, r3; smlal r0, r1, r2, r3; bx lr"
)
NESTED = "push {r4, r5, lr}; bl 1f; pop {r4, r5, pc}; 1: bx lr"

CASES = [
    ("cortex-m4", "bx lr", CallCost(1, 2 + 1, 0)),
    ("cortex-m4", ARM_LOOP, CallCost(22, 2 + 22 + 9 * 2, 0)),
    ("cortex-m4", LOADS, CallCost(5, 2 + 2 + 1 + 1 + 2 + 1, 0)),
    ("cortex-m4", NESTED, CallCost(4, 2 + 4 + (1 + 2) + (1 + 2) + 4, 12)),
    ("cortex-m4", "ldrd r2, r3, [r0]; ldr r1, [r0]; udiv r0, r0, r0; bx lr", CallCost(4, 2 + 3 + 2 + 7 + 1, 0)),
    ("cortex-m4", "vldr s0, [r0]; vldr d1, [r0]; vfma.f32 s0, s0, s0; bx lr", CallCost(4, 2 + 2 + 3 + 3 + 1, 0)),
    ("cortex-m4", "vpush {d8, d9}; vsqrt.f32 s0, s0; vpop {d8, d9}; bx lr", CallCost(4, 2 + 5 + 14 + 5 + 1, 16)),
    ("cortex-m4", "cmp r0, #0; ite eq; moveq r0, #1; movne r0, #2; bx lr", CallCost(5, 2 + 5, 0)),
    ("cortex-m4", "movs r1, #0; tbb [pc, r1]; .byte 1, 1; bx lr", CallCost(3, 2 + 1 + 2 + 2 + 1, 0)),
    ("cortex-m3", LOADS, CallCost(5, 2 + 2 + 1 + 1 + 2 + 1, 0)),
    ("cortex-m4", MULTIPLIES, CallCost(7, 2 + 7, 0)),
    ("cortex-m3", MULTIPLIES, CallCost(7, 2 + 1 + 2 + 2 + 5 + 5 + 7 + 1, 0)),
    ("cortex-m0", ARM_LOOP, CallCost(22, 2 + 22 + 9 * 2, 0)),
    ("cortex-m0", NESTED, CallCost(4, 2 + 4 + (2 + 2) + (1 + 2) + 4, 12)),
    ("cortex-m0plus", ARM_LOOP, CallCost(22, 1 + 22 + 9, 0)),
    ("cortex-m0plus", LOADS, CallCost(5, 1 + 4 * 2 + 1, 0)),
    ("cortex-m0plus", NESTED, CallCost(4, 1 + 4 + (2 + 1) + (1 + 1) + 4, 12)),
    ("rv32imc", "li a1, 10; 1: addi a1, a1, -1; bnez a1, 1b; ret", CallCost(22, 2 + 22 + 9 * 2, 0)),
    ("rv32imc", "lw a1, 0(a0); lbu a2, 0(a0); mul a1, a1, a2; div a1, a0, a0; ret", CallCost(5, 2 + 4 + 1 + 32 + 1, 0)),
    ("rv32imc", "addi sp, sp, -16; sw ra, 0(sp); lw ra, 0(sp); addi sp, sp, 16; ret", CallCost(5, 2 + 6, 16)),
]


@pytest.mark.parametrize(("cpu", "body", "cost"), CASES)
def test_cost(cpu, body, cost):
    emulator = assemble_function(cpu, body)
    buffer = emulator.allocate(16)
    assert emulator.measure("f", buffer) == cost
    assert emulator.measure("f", buffer) == cost
    assert emulator.profile("f", buffer).cycles == cost.cycles


@pytest.mark.parametrize(
    ("cpu", "body", "instruction_count"),
    [
        ("cortex-m7", "vmaxnm.f64 d0, d0, d1; vrinta.f32 s0, s0; " + ARM_LOOP, 24),
        ("cortex-m23", "movw r2, #1000; udiv r2, r2, r2; " + ARM_LOOP, 24),
        ("cortex-m33", "vseleq.f32 s0, s0, s1; " + ARM_LOOP, 23),
        ("rv32imafc", "fmadd.s fa0, fa0, fa1, fa2; li a1, 10; 1: addi a1, a1, -1; bnez a1, 1b; ret", 23),
    ],
)
def test_cpu_without_a_cycle_model_counts_only_instructions(cpu, body, instruction_count):
    emulator = assemble_function(cpu, body)
    assert emulator.measure("f") == CallCost(instruction_count, 0, 0)
    with pytest.raises(OwcError, match="no cycle model"):
        emulator.profile("f")


def test_each_call_is_counted_alone():
    emulator = assemble_function("cortex-m4", "cbz r0, 2f; push {r4}; 1: subs r0, #1; bne 1b; pop {r4}; 2: bx lr")
    assert emulator.measure("f", 0) == CallCost(2, 6, 0)
    assert emulator.measure("f", 1000) == CallCost(2004, 2 + 1 + 2 + 2000 + 999 * 2 + 2 + 1, 4)
    emulator.call("f", 5)
    assert emulator.measure("f", 0) == CallCost(2, 6, 0)


def test_profile_names_functions_and_blocks():
    emulator = assemble_function(
        "cortex-m4", f"push {{lr}}; bl inner; pop {{pc}}; .type inner, %function; inner: {ARM_LOOP}"
    )
    profile = emulator.profile("f")
    assert profile.functions == {"inner": 42, "f": 9}
    loop = profile.blocks[0]
    assert (loop.function, loop.runs, loop.cycles) == ("inner", 9, 36)
    assert [instruction.mnemonic for instruction in loop.instructions] == ["subs", "bne"]
    assert "subs r1, #1" in profile.listing()
