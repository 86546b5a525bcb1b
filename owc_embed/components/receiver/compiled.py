"""A packet receiver that runs its generated C in Python."""

import numpy as np
from numpy.typing import ArrayLike

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import OwcError
from owc_embed.components.receiver.generate import generate_receiver_c
from owc_embed.components.receiver.runner import ReceiverRunner, render_receiver_harness
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.events import PacketEvent, ReceiverCounters
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.executor_host import HostExecutor

_NAME = "rx"


class CompiledReceiver:
    """The generated C, built for the host. It keeps its state between calls."""

    def __init__(self, link: LinkConfig, compiler: str | None = None) -> None:
        program = render_receiver_harness(_NAME, generate_receiver_c(link, CodegenOptions(_NAME)))
        self._runner = ReceiverRunner(_NAME, HostExecutor(program, find_host_compiler(compiler)))
        self._chunk_samples = link.transmitter.fft // 4

    @property
    def counters(self) -> ReceiverCounters:
        return self._runner.get_counters()

    def reset(self) -> None:
        """Restores the initial state, as NAME_init does."""
        self._runner.init()

    def receive(self, adc_codes: ArrayLike) -> list[PacketEvent]:
        """Returns an event for each packet that ends within `adc_codes`, which continue the stream."""
        codes = np.asarray(adc_codes)
        if codes.ndim != 1 or (codes.dtype != np.uint16 and np.any(codes.astype(np.uint16) != codes)):
            raise OwcError("ADC codes must be a one-dimensional array of integers in [0, 65535].")
        return self._runner.receive(codes, self._chunk_samples)
