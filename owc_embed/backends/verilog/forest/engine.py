"""A sequential engine that executes a forest as a table of instructions."""

from dataclasses import dataclass

from amaranth.hdl import Mux

from owc_embed.backends.verilog.arithmetic import create_constant, is_less, select_word
from owc_embed.backends.verilog.forest.lowering import KeyForest, KeyTree
from owc_embed.backends.verilog.logic import Expression, compute_shape
from owc_embed.backends.verilog.model_stream import MAX_ROM_WORDS, ModelStream
from owc_embed.backends.verilog.pipeline import StagedValue
from owc_embed.common.errors import UnsupportedError

_CLOCKS_PER_INSTRUCTION = 4
type _NodeId = tuple[int, int]  # (tree index, node)


@dataclass(frozen=True)
class _Instruction:
    """With `is_add`, adds `value` to sum `index` and jumps. Otherwise it jumps if input `index` exceeds `value`.

    A jump to address 0 ends the program.
    """

    is_add: bool
    index: int
    value: int
    target: _NodeId | int
    jumps_if_missing: bool = False


class ForestEngine:
    def __init__(self, forest: KeyForest) -> None:
        self._forest = forest
        self._program: list[_Instruction] = []
        self._addresses: dict[_NodeId, int] = {}
        for tree_index, tree in enumerate(forest.trees):
            self._assemble_tree(tree_index, tree)
            if self.instruction_count > MAX_ROM_WORDS:
                raise UnsupportedError(
                    f"The forest's instruction table exceeds the limit of {MAX_ROM_WORDS:,} words (about two per "
                    "split). Train a smaller forest."
                )
        self._program = self._program or [_Instruction(True, 0, 0, 0)]
        self._targets = [
            self._addresses.get(instruction.target, 0) if isinstance(instruction.target, tuple) else instruction.target
            for instruction in self._program
        ]

    @property
    def instruction_count(self) -> int:
        return len(self._program)

    def count_worst_case_clocks(self) -> int:
        path_lengths = [0] * (self.instruction_count + 1)  # instructions from each address to the end
        for address in reversed(range(self.instruction_count)):
            after_jump = path_lengths[self._targets[address] or -1]
            after_fall_through = 0 if self._program[address].is_add else path_lengths[address + 1]
            path_lengths[address] = 1 + max(after_jump, after_fall_through)
        return path_lengths[0] * _CLOCKS_PER_INSTRUCTION

    def build_sums(self, stream: ModelStream) -> tuple[list[StagedValue], Expression]:
        """Returns the sums, and the flag that is set when they are final."""
        logic = stream.logic
        module = logic.module
        encoding = self._forest.encoding
        program = self._program
        is_fetching = logic.add_state(1, "is_fetching")
        address = logic.add_signal(range(len(program) + 1), "address")
        is_reading = logic.delay_flag(is_fetching, "is_reading")
        is_selecting = logic.delay_flag(is_reading, "is_selecting")
        is_executing = logic.delay_flag(is_selecting, "is_executing")

        used_inputs = sorted({entry.index for entry in program if not entry.is_add}) or [0]
        input_positions = {input_index: position for position, input_index in enumerate(used_inputs)}
        columns: dict[str, list[int]] = {
            "is_add": [entry.is_add for entry in program],
            "index": [entry.index if entry.is_add else input_positions[entry.index] for entry in program],
            "value": [entry.value for entry in program],
            "jumps_if_missing": [entry.jumps_if_missing for entry in program],
            "target": self._targets,
        }
        padded_columns = {name: [*values, 0] for name, values in columns.items()}  # a memory needs at least two words
        row = logic.add_rom(padded_columns, address, "instructions")
        instruction = {name: logic.register(value, name) for name, value in row.items()}
        input_words = [stream.inputs[index] for index in used_inputs]
        word = logic.register(select_word(input_words, instruction["index"]), "word")
        is_taken = is_less(instruction["value"], encoding.compute_key(word))
        if (is_missing := encoding.is_missing(word)) is not None:
            is_taken = Mux(is_missing, instruction["jumps_if_missing"], is_taken)
        is_last = logic.register(instruction["is_add"] & ~instruction["target"].any(), "is_last")
        with module.If(is_executing):
            module.d.sync += address.eq(Mux(instruction["is_add"] | is_taken, instruction["target"], address + 1))
        with module.If(stream.started):
            module.d.sync += address.eq(0)
        module.d.sync += is_fetching.eq(stream.started | is_executing & ~is_last)

        sums = []
        for index, maximum in enumerate(self._forest.sum_maxima):
            if not maximum:
                sums.append(create_constant(0))
                continue
            total = logic.add_signal(compute_shape(0, maximum), f"sum{index}")
            is_addressed = is_selecting & instruction["is_add"] & (instruction["index"] == index)
            add_enable = logic.delay_flag(is_addressed, f"add_enable{index}")
            with module.If(stream.started):
                module.d.sync += total.eq(0)
            with module.Elif(add_enable):
                module.d.sync += total.eq(total + instruction["value"])
            sums.append(StagedValue(total, 0, 0, maximum))
        return sums, logic.delay_flag(is_executing & is_last, "done")

    def _assemble_tree(self, tree_index: int, tree: KeyTree) -> None:
        program = self._program
        pending = [tree.root]
        while pending:
            node = pending.pop()
            self._addresses[tree_index, node] = len(program)
            if node < 0:
                addends = [(index, value) for index, value in enumerate(tree.leaves[~node], tree.first_sum) if value]
                *leading_addends, last_addend = addends or [(0, 0)]
                for sum_index, value in leading_addends:
                    program.append(_Instruction(True, sum_index, value, len(program) + 1))
                program.append(_Instruction(True, *last_addend, (tree_index + 1, 0)))
                continue
            test = tree.tests[node]
            children = tree.children[node]
            # Thresholds are tested in descending order, so that each test is a jump to one child.
            thresholds = [key for key in test.thresholds if key >= 0]
            default_side = len(test.thresholds) - len(thresholds)
            jumps = [(key, (default_side + count) % 2) for count, key in enumerate(thresholds, 1)][::-1]
            if not jumps:
                jumps = [((1 << self._forest.encoding.bits) - 1, 1 - default_side)]
            for key, side in jumps:
                target = (tree_index, children[side])
                program.append(_Instruction(False, test.input_index, key, target, test.missing_right == bool(side)))
            pending += children[1 - default_side], children[default_side]
