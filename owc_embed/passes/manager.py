"""Runs a named sequence of passes, and verifies the IR after each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from owc_embed.ir.verifier import InvalidIrError


@dataclass(frozen=True)
class Pass[State]:
    """`run` updates the state. `verify` checks the IR that it produced, and is None for a pass that only analyses."""

    name: str
    run: Callable[[State], None]
    verify: Callable[[State], None] | None = None


@dataclass(frozen=True)
class Flow[State]:
    name: str
    verify_input: Callable[[State], None]
    passes: tuple[Pass[State], ...]

    def run(self, state: State) -> State:
        """Runs every pass on `state`, and returns it."""
        for _ in self.iter_passes(state):
            pass
        return state

    def iter_passes(self, state: State) -> Iterator[str]:
        """Runs the passes on `state`, and yields the name of each once its result is verified."""
        self._verify_state(self.verify_input, state, "The input of")
        for current in self.passes:
            current.run(state)
            if current.verify:
                self._verify_state(current.verify, state, f"The result of pass {current.name!r} in")
            yield current.name

    def _verify_state(self, verify: Callable[[State], None], state: State, subject: str) -> None:
        try:
            verify(state)
        except InvalidIrError as error:
            raise InvalidIrError(f"{subject} the {self.name} flow is invalid IR: {error}.") from None
