"""Calls an exported transmitter through an executor."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.templates import render_template
from owc_embed.toolchain.executor import Buffer, Executor, Measurement, Program

_DECLARATIONS = """
uint32_t owc_harness_state_size(void);
uint32_t owc_harness_get_payload_bytes(void *state);
uint32_t owc_harness_pop_clipped_count(void *state);
int32_t owc_harness_get_bias(void *state);
void owc_harness_repeat_packet(void *state, void *payload, uint32_t byte_count, void *dac, uint32_t symbol_count);
void {name}_init(void *state);
void {name}_symbols(void *state, void *payload, void *dac, uint32_t count);
void {name}_preamble(void *state, void *dac);
void {name}_set_bias(void *state, int32_t bias);
uint32_t {name}_set_qam(void *state, uint32_t order);
int32_t {name}_start_packet(void *state, void *payload, uint32_t byte_count);
int {name}_write_packet_symbol(void *state, void *dac);
int32_t {name}_set_fec(void *state, uint32_t fec);
"""
_HARNESS_FUNCTIONS = ("state_size", "get_payload_bytes", "pop_clipped_count", "get_bias")
_POISON_BYTE = 0xA5  # the state before NAME_init
# Each buffer has the weakest alignment that its type allows.
_STATE_MISALIGNMENT = 4
_DAC_MISALIGNMENT = 2
_PAYLOAD_MISALIGNMENT = 1


@dataclass(frozen=True)
class TransmitterSources:
    name: str
    sources: Mapping[str, str]
    symbol_samples: int
    sets_qam: bool
    counts_clipped: bool
    is_adaptive: bool = False
    has_packets: bool = False

    def render_harness(self) -> Program:
        harness = render_template(
            "harness/transmitter.c.j2",
            self.name,
            symbol_samples=self.symbol_samples,
            counts_clipped=self.counts_clipped,
            is_adaptive=self.is_adaptive,
            has_packets=self.has_packets,
        )
        functions = ["symbol", "symbols", "init", "preamble"]
        if not self.is_adaptive:
            functions.append("set_bias")
        if self.sets_qam:
            functions.append("set_qam")
        if self.has_packets:
            functions += ["start_packet", "write_packet_symbol", "set_fec"]
        entry_points = (
            *(f"{self.name}_{function}" for function in functions),
            *(f"owc_harness_{function}" for function in _HARNESS_FUNCTIONS),
        )
        return Program({**self.sources, "owc-harness.c": harness}, _DECLARATIONS.format(name=self.name), entry_points)


class TransmitterRunner:
    """The functions of NAME.h, on one state. `executor` has loaded the harness of `transmitter`."""

    def __init__(self, transmitter: TransmitterSources, executor: Executor) -> None:
        self.executor = executor
        self.state_size = executor.call_function("owc_harness_state_size")
        self._name = transmitter.name
        self._symbol_samples = transmitter.symbol_samples
        state = np.full(self.state_size, _POISON_BYTE, np.uint8)
        self._state = executor.allocate_buffer(state, _STATE_MISALIGNMENT).pointer
        self._symbol = executor.allocate_buffer(np.zeros(self._symbol_samples, np.uint16), _DAC_MISALIGNMENT)
        self._packet_payload: Buffer | None = None  # keeps the memory alive while the C points to it
        self.init()

    def init(self) -> None:
        self.executor.call_function(f"{self._name}_init", self._state)

    def set_bias(self, units: int) -> None:
        self.executor.call_function(f"{self._name}_set_bias", self._state, units)

    def get_bias(self) -> int:
        """Returns the bias that an adaptive transmitter selected last."""
        return self.executor.call_function("owc_harness_get_bias", self._state)

    def set_qam(self, order: int) -> int:
        return self.executor.call_function(f"{self._name}_set_qam", self._state, order)

    def get_payload_bytes(self) -> int:
        return self.executor.call_function("owc_harness_get_payload_bytes", self._state)

    def pop_clipped_count(self) -> int:
        return self.executor.call_function("owc_harness_pop_clipped_count", self._state)

    def generate_symbols(self, payload: NDArray[np.uint8]) -> NDArray[np.uint16]:
        """`payload` is C-contiguous, with shape (symbols, bytes)."""
        executor = self.executor
        dac = executor.allocate_buffer(np.empty((len(payload), self._symbol_samples), np.uint16), _DAC_MISALIGNMENT)
        source = executor.allocate_buffer(payload, _PAYLOAD_MISALIGNMENT)
        executor.call_function(f"{self._name}_symbols", self._state, source.pointer, dac.pointer, len(payload))
        return executor.read_buffer(dac)

    def generate_preamble(self) -> NDArray[np.uint16]:
        dac = self.executor.allocate_buffer(np.empty(self._symbol_samples, np.uint16), _DAC_MISALIGNMENT)
        self.executor.call_function(f"{self._name}_preamble", self._state, dac.pointer)
        return self.executor.read_buffer(dac)

    def set_fec(self, identifier: int) -> int:
        return self._call_signed("set_fec", identifier)

    def start_packet(self, payload: NDArray[np.uint8]) -> int:
        """Returns the symbol count, or a negative error code."""
        source = self.executor.allocate_buffer(payload, _PAYLOAD_MISALIGNMENT)
        result = self._call_signed("start_packet", source.pointer, len(payload))
        if result >= 0:
            self._packet_payload = source
        return result

    def write_packet_symbol(self) -> tuple[int, NDArray[np.uint16]]:
        """Returns the function's result, and codes that are valid until the next call."""
        return self._call_signed("write_packet_symbol", self._symbol.pointer), self.executor.read_buffer(self._symbol)

    def generate_packet_stream(self, payload: NDArray[np.uint8], symbol_count: int) -> NDArray[np.uint16]:
        """Returns `symbol_count` symbols of consecutive packets that each carry `payload`, in one call of the C."""
        self.init()
        dac = self.executor.allocate_buffer(np.empty((symbol_count, self._symbol_samples), np.uint16))
        source = self.executor.allocate_buffer(payload)
        arguments = (self._state, source.pointer, len(payload), dac.pointer, symbol_count)
        self.executor.call_function("owc_harness_repeat_packet", *arguments)
        self.init()
        return self.executor.read_buffer(dac)

    def measure_packet_symbol(self) -> Measurement:
        return self.executor.measure_call(f"{self._name}_write_packet_symbol", self._state, self._symbol.pointer)

    def prepare_symbol_call(self, payload: NDArray[np.uint8]) -> tuple[Any, ...]:
        """Returns the function name and arguments that send one symbol, or a block of shape (symbols, bytes)."""
        source = self.executor.allocate_buffer(payload)
        symbol_count = len(np.atleast_2d(payload))
        if symbol_count == 1:
            return f"{self._name}_symbol", self._state, source.pointer, self._symbol.pointer
        dac = self.executor.allocate_buffer(np.zeros((symbol_count, self._symbol_samples), np.uint16))
        return f"{self._name}_symbols", self._state, source.pointer, dac.pointer, symbol_count

    def measure_cost(self, payload: NDArray[np.uint8]) -> Measurement:
        """The counts are per symbol."""
        measurement = self.executor.measure_call(*self.prepare_symbol_call(payload))
        return measurement.divide_counts(len(np.atleast_2d(payload)))

    def _call_signed(self, function: str, *arguments: Any) -> int:
        """An emulator returns the register's unsigned value."""
        return ctypes.c_int32(self.executor.call_function(f"{self._name}_{function}", self._state, *arguments)).value
