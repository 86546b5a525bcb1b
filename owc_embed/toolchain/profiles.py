"""The cycles of one call, by function and by basic block."""

from collections import Counter
from dataclasses import dataclass

from owc_embed.cpus.cycle_model import Instruction


@dataclass(frozen=True)
class BlockProfile:
    address: int
    function: str
    runs: int
    cycles: int  # of all runs, including the taken branches into the block
    instructions: tuple[Instruction, ...]


@dataclass(frozen=True)
class Profile:
    blocks: tuple[BlockProfile, ...]  # in descending order of cycles

    @property
    def cycles(self) -> int:
        return sum(block.cycles for block in self.blocks)

    @property
    def functions(self) -> dict[str, int]:
        """The cycles of each function, excluding its callees, in descending order."""
        cycles: Counter[str] = Counter()
        for block in self.blocks:
            cycles[block.function] += block.cycles
        return dict(cycles.most_common())

    def listing(self, n_blocks: int = 10) -> str:
        """Formats the cycles by function, and disassembles the `n_blocks` blocks with the most cycles."""
        lines = [f"{cycles:>10} {cycles / self.cycles:6.1%}  {name}" for name, cycles in self.functions.items()]
        for block in self.blocks[:n_blocks]:
            lines += ["", f"{block.function}: {block.cycles} cycles in {block.runs} runs"]
            lines += [
                f"  {entry.address:08x} {entry.cycles:>3}  {entry.mnemonic} {entry.operands}".rstrip()
                for entry in block.instructions
            ]
        return "\n".join(lines)
