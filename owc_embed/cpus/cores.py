"""The cores, with their compiler flags, emulators and cycle models."""

from dataclasses import replace

from owc_embed.cpus.records import Architecture, Cpu, CycleModel, Emulator

_NEWLIB = ("--specs=nano.specs", "--specs=nosys.specs")
_PICOLIBC = ("--specs=picolibc.specs",)
_ARM = Architecture("arm", ("arm-none-eabi-gcc",), (_NEWLIB, _PICOLIBC))
_RISCV = Architecture(
    "riscv32",
    (
        "riscv64-unknown-elf-gcc",
        "riscv32-unknown-elf-gcc",
        "riscv-none-elf-gcc",
        "riscv-none-embed-gcc",
        "riscv64-elf-gcc",
    ),
    (_PICOLIBC, _NEWLIB),
)

# Arm's documented timings without wait states. On M3 and M4, stores are buffered and take one cycle.
_M0_CYCLES = CycleModel(taken_branch_cycles=2, instruction_cycles=((r"ldr|str|bl ", 2),))
_M0PLUS_CYCLES = replace(_M0_CYCLES, taken_branch_cycles=1)
_M4_CYCLES = CycleModel(
    taken_branch_cycles=2,
    instruction_cycles=(
        (r"ldrd|strd|vml[as]|vnml|vfn?m|v(ldr|str)\S* d", 3),
        (r"ldr|vldr|vstr|tb[bh]", 2),
        (r"vdiv|vsqrt", 14),
        (r"[su]div", 7),
    ),
    pipelined_pattern=r"ldr(?!d)",
)
# A long multiply terminates early on small operands: 3 to 5 cycles, or 4 to 7 with accumulation. These are the maxima.
_M3_CYCLES = replace(
    _M4_CYCLES, instruction_cycles=((r"ml[as]", 2), (r"[su]mull", 5), (r"[su]mlal", 7), *_M4_CYCLES.instruction_cycles)
)
_RV32IMC_CYCLES = CycleModel(  # a generic in-order pipeline
    taken_branch_cycles=2, instruction_cycles=((r"(c\.)?l([bh]u?|w|wsp) ", 2), (r"(div|rem)u? ", 32))
)


def _create_soft_float_core(name: str, emulator: Emulator, cycle_model: CycleModel | None = None) -> Cpu:
    """Returns the record of a Cortex-M with only the baseline instructions."""
    return Cpu(
        name=name,
        architecture=_ARM,
        isa="thumb1",
        gcc_flags=("-mthumb", f"-mcpu={name}"),
        clang_target="arm-none-eabi",
        zig_flags=("-target", "thumb-freestanding-eabi", f"-mcpu={name.replace('-', '_')}"),
        emulator=emulator,
        cycle_model=cycle_model,
    )


def _create_hard_float_core(name: str, gcc_flags: tuple[str, ...], zig_cpu: str, emulator: Emulator) -> Cpu:
    """Returns the record of a Cortex-M with an FPU and the DSP extension."""
    return Cpu(
        name=name,
        architecture=_ARM,
        isa="thumb2",
        has_fpu=True,
        has_dsp=True,
        gcc_flags=("-mthumb", *gcc_flags, "-mfloat-abi=hard"),
        clang_target="arm-none-eabihf",
        zig_flags=("-target", "thumb-freestanding-eabihf", f"-mcpu={zig_cpu}"),
        emulator=emulator,
    )


def _select_unicorn_model(model: str, substitute: str | None = None) -> Emulator:
    return Emulator("unicorn", f"UC_CPU_{model}", substitute)


_M0 = _create_soft_float_core("cortex-m0", _select_unicorn_model("ARM_CORTEX_M0"), _M0_CYCLES)
_M0PLUS = _create_soft_float_core("cortex-m0plus", _select_unicorn_model("ARM_CORTEX_M0"), _M0PLUS_CYCLES)
_M3 = _create_soft_float_core("cortex-m3", _select_unicorn_model("ARM_CORTEX_M3"), _M3_CYCLES)
_M23 = _create_soft_float_core("cortex-m23", _select_unicorn_model("ARM_CORTEX_M33", substitute="cortex-m33"))
_M4 = _create_hard_float_core(
    "cortex-m4", ("-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16"), "cortex_m4+vfp4d16sp", _select_unicorn_model("ARM_CORTEX_M4")
)
_M7 = _create_hard_float_core(
    "cortex-m7", ("-mcpu=cortex-m7", "-mfpu=fpv5-d16"), "cortex_m7+fp_armv8d16", _select_unicorn_model("ARM_CORTEX_M7")
)
_M33 = _create_hard_float_core(
    "cortex-m33",
    ("-mcpu=cortex-m33", "-mfpu=fpv5-sp-d16"),
    "cortex_m33+dsp+fp_armv8d16sp",
    _select_unicorn_model("ARM_CORTEX_M33"),
)
_M55 = _create_hard_float_core(
    "cortex-m55", ("-mcpu=cortex-m55",), "cortex_m55+mve_fp+fp_armv8d16", Emulator("qemu", "mps3-an547")
)
_M85 = _create_hard_float_core(
    "cortex-m85",
    ("-march=armv8.1-m.main+mve.fp+fp.dp",),  # -mcpu=cortex-m85 needs GCC 12.3 or Clang 15
    "cortex_m85+mve_fp+fp_armv8d16",
    Emulator("qemu", "mps3-an547", substitute="cortex-m55"),
)
_RV32IMC = Cpu(
    name="rv32imc",
    architecture=_RISCV,
    isa="rv32",
    register_count=32,
    gcc_flags=("-march=rv32imc", "-mabi=ilp32"),
    clang_target="riscv32-unknown-elf",
    zig_flags=("-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+c"),
    emulator=_select_unicorn_model("RISCV32_SIFIVE_E31"),
    cycle_model=_RV32IMC_CYCLES,
)
_RV32IMAFC = replace(
    _RV32IMC,
    name="rv32imafc",
    has_fpu=True,
    gcc_flags=("-march=rv32imafc", "-mabi=ilp32f"),
    zig_flags=("-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+a+f+c"),
    emulator=_select_unicorn_model("RISCV32_SIFIVE_U34"),
    cycle_model=None,
)

CPUS = {
    cpu.name: cpu
    for cpu in (
        _M0,
        _M0PLUS,
        replace(_M3, isa="thumb2"),
        replace(_M4, cycle_model=_M4_CYCLES),
        _M7,
        _M23,
        _M33,
        replace(_M55, has_helium=True),
        replace(_M85, has_helium=True),
        _RV32IMC,
        _RV32IMAFC,
    )
}
# No compiler or emulator is used for it. It has 16 visible registers.
XTENSA_LX7 = Cpu(
    name="xtensa-lx7",
    architecture=Architecture("xtensa", (), ()),
    isa="xtensa",
    has_fpu=True,
    gcc_flags=(),
    clang_target="",
    zig_flags=(),
    emulator=None,
)
