"""A transmitter that runs its generated C in Python."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import OwcError
from owc_embed.components.transmitter.c_artifact import build_transmitter_artifact
from owc_embed.components.transmitter.runner import TransmitterRunner
from owc_embed.components.transmitter.verifier import TransmitterVerifier
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.ofdm.plan import plan_transmitter
from owc_embed.ofdm.transmitter import Transmitter
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.executor_host import HostExecutor


def compile_transmitter(
    config: TransmitterConfig, compiler: str | None, packet_format: PacketFormat | None = None
) -> TransmitterRunner:
    """Generates the C, builds it for the host and verifies it."""
    verifier = TransmitterVerifier(build_transmitter_artifact(config, CodegenOptions("tx"), packet_format))
    executor = HostExecutor(verifier.render_harness(), find_host_compiler(compiler))
    verifier.verify_outputs(executor, None, None)
    return TransmitterRunner(verifier.transmitter, executor)


class CompiledTransmitter(Transmitter):
    """The generated C, built for the host and verified. `clipped` needs `count_clipped` in the link."""

    def __init__(self, config: TransmitterConfig, compiler: str | None = None) -> None:
        self._plan = plan_transmitter(config)
        self._runner = compile_transmitter(config, compiler)
        super().__init__(config)

    def reset(self) -> None:
        super().reset()
        self._runner.init()

    @property
    def clipped(self) -> int:
        if not self.config.count_clipped:
            raise OwcError("The C counts clipped samples only if the link sets count_clipped = true.")
        return self._clipped

    def _restart_scrambler(self) -> None:
        self._runner.generate_preamble()  # the only C function that restarts it
        self._runner.pop_clipped_count()

    def _generate_symbols(self, payload: NDArray[np.uint8]) -> NDArray[np.uint16]:
        return self._call_with_settings(lambda: self._runner.generate_symbols(payload))

    def _generate_preamble(self) -> NDArray[np.uint16]:
        return self._call_with_settings(self._runner.generate_preamble)

    def _call_with_settings(self, generate_codes: Callable[[], NDArray[np.uint16]]) -> NDArray[np.uint16]:
        if self.qam:
            self._runner.set_qam(self.qam)
        if not self.config.bias_rule:
            self._runner.set_bias(self._plan.quantize_bias(self.bias))
        codes = generate_codes()
        if self.config.bias_rule and len(codes):
            self._bias = self._runner.get_bias() / self._plan.level
        self._clipped += self._runner.pop_clipped_count()
        return codes
