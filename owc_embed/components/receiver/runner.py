"""Calls an exported receiver through an executor."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.templates import render_template
from owc_embed.ofdm.coding import CODES
from owc_embed.ofdm.packet.events import FATES, PacketEvent, ReceiverCounters
from owc_embed.toolchain.executor import Executor, Measurement, Program

_DECLARATIONS = """
uint32_t owc_harness_state_size(void);
uint32_t owc_harness_get_counter(void *state, uint32_t index);
uint32_t owc_harness_receive(void *state, void *adc, uint32_t count, void *output);
void owc_harness_consume(void *state, void *adc, uint32_t count);
void {name}_init(void *state);
"""
_HARNESS_FUNCTIONS = ("state_size", "get_counter", "receive", "consume")
_POISON_BYTE = 0xA5  # the state before NAME_init
_STATE_MISALIGNMENT = 4
_ADC_MISALIGNMENT = 2
_RECORD_WORDS = 8
_BATCH_SAMPLES = 1 << 16
# A batch completes at most one long packet. The others take a sample for each byte, and 16 for each record.
_OUTPUT_WORDS = (1 << 14) + _BATCH_SAMPLES


def render_receiver_harness(name: str, sources: Mapping[str, str]) -> Program:
    entry_points = (f"{name}_init", f"{name}_receive", *(f"owc_harness_{function}" for function in _HARNESS_FUNCTIONS))
    harness = render_template("harness/receiver.c.j2", name)
    return Program({**sources, "owc-harness.c": harness}, _DECLARATIONS.format(name=name), entry_points)


class ReceiverRunner:
    """The functions of NAME.h, on one state. `executor` has loaded the harness of the receiver `name`."""

    def __init__(self, name: str, executor: Executor) -> None:
        self.state_size = executor.call_function("owc_harness_state_size")
        self._name = name
        self._executor = executor
        state = np.full(self.state_size, _POISON_BYTE, np.uint8)
        self._state = executor.allocate_buffer(state, _STATE_MISALIGNMENT).pointer
        self._adc = executor.allocate_buffer(np.zeros(_BATCH_SAMPLES, np.uint16), _ADC_MISALIGNMENT)
        self._output = executor.allocate_buffer(np.zeros(_OUTPUT_WORDS, np.uint32))
        self.init()

    def init(self) -> None:
        self._executor.call_function(f"{self._name}_init", self._state)
        self._sample_count = 0

    def get_counters(self) -> ReceiverCounters:
        return ReceiverCounters(
            *(self._executor.call_function("owc_harness_get_counter", self._state, index) for index in range(3))
        )

    def receive_records(self, codes: NDArray, chunk_samples: int) -> Iterator[NDArray[np.uint32]]:
        """Passes `codes` in calls of at most `chunk_samples`, and yields the harness's records for each batch."""
        executor = self._executor
        for start in range(0, len(codes), _BATCH_SAMPLES):
            batch = codes[start : start + _BATCH_SAMPLES]
            executor.write_buffer(self._adc, batch)
            executor.write_buffer(self._output, np.array([chunk_samples]))
            word_count = executor.call_function(
                "owc_harness_receive", self._state, self._adc.pointer, len(batch), self._output.pointer
            )
            self._sample_count += len(batch)
            yield executor.read_buffer(self._output)[:word_count].copy()

    def receive(self, codes: NDArray, chunk_samples: int) -> list[PacketEvent]:
        """Every failed packet has an event only if `chunk_samples` is at most a quarter of the FFT's size."""
        batches = self.receive_records(codes, chunk_samples)
        return [event for records in batches for event in decode_records(records, self._sample_count)]

    def measure_cost(self, codes: NDArray) -> Measurement:
        """Passes `codes`, at most 65,536, in one piece."""
        self._executor.write_buffer(self._adc, codes)
        self._sample_count += len(codes)
        return self._executor.measure_call("owc_harness_consume", self._state, self._adc.pointer, len(codes))


def encode_record(event: PacketEvent) -> NDArray[np.uint32]:
    """Returns the words that the harness writes for `event`, which comes from the integer model."""
    fields = [
        1 + FATES.index(event.fate),
        event.start_sample,
        event.byte_count,
        CODES.index(event.fec or "none"),
        event.qam or 0,
        round(256 * event.snr_db),
        round(1000 * event.clock_offset_ppm),
        event.payload is not None,
    ]
    payload = event.payload or b""
    return np.concatenate(
        [np.array(fields).astype(np.uint32), np.frombuffer(payload + bytes(-len(payload) % 4), "<u4")]
    )


def encode_records(events: Iterable[PacketEvent]) -> NDArray[np.uint32]:
    return np.concatenate([np.zeros(0, np.uint32), *map(encode_record, events)])


def decode_records(words: NDArray[np.uint32], sample_count: int) -> Iterator[PacketEvent]:
    """`sample_count` is the stream's length so far, which restores the upper bits of each start sample."""
    offset = 0
    while offset < len(words):
        fields = words[offset : offset + _RECORD_WORDS].view(np.int32).tolist()
        status, start_sample, byte_count, code_index, qam, snr_db_q8, clock_offset_ppb, has_payload = fields
        offset += _RECORD_WORDS
        fate = FATES[status - 1]
        word_count = has_payload * -(-byte_count // 4)
        yield PacketEvent(
            fate=fate,
            start_sample=sample_count - (sample_count - start_sample) % 2**32,
            payload=words[offset : offset + word_count].tobytes()[:byte_count] if has_payload else None,
            byte_count=byte_count,
            fec=None if fate == "lost_header" else CODES[code_index],
            qam=qam or None,
            snr_db=snr_db_q8 / 256,
            clock_offset_ppm=clock_offset_ppb / 1000,
        )
        offset += word_count
