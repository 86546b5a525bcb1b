"""Whether an export fits the flash and RAM of a part or a board."""

from collections.abc import Iterator

from owc_embed.common.errors import format_option
from owc_embed.pipeline.results import CpuCost

MIN_STACK_BYTES = 2048


def compute_required_ram(cost: CpuCost, buffer_bytes: int) -> int:
    """`buffer_bytes` is the size of the caller's input and output buffers."""
    return cost.ram + max(cost.stack, MIN_STACK_BYTES) + buffer_bytes


def describe_shortages(
    name: str, cost: CpuCost, buffer_bytes: int, device: str, flash: int, ram: int, is_estimate: bool = False
) -> Iterator[str]:
    """Yields a message for each memory of `device` that the export alone exceeds. Its self-test is not counted."""
    quantize_remedy = f"{format_option('quantize', 'int8')} for a float network"
    for memory, required, available, remedy in (
        ("flash", cost.flash, flash, f"{format_option('optimize', 'size')}, {quantize_remedy}, or a smaller model"),
        ("RAM", compute_required_ram(cost, buffer_bytes), ram, f"{quantize_remedy}, or a smaller model, FFT or block"),
    ):
        if required > available:
            yield (
                f"{name} does not fit: it needs {'about ' * is_estimate}{required:,} bytes of {memory}, "
                f"and {device} has {available:,}. Try {remedy}."
            )
