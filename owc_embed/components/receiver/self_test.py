"""Creates the vectors of a receiver's self-test from the integer model."""

import zlib
from typing import Any

import numpy as np

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.receiver.runner import encode_record
from owc_embed.components.receiver.streams import StreamGenerator
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.integer_model import IntegerReceiver
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.self_test import SelfTest, render_self_test

_FIELD_COUNT = 7  # of a record, without its flag for a payload


def generate_receiver_self_test(link: LinkConfig, artifact: Artifact[Any], options: CodegenOptions) -> dict[str, str]:
    """A vector has one symbol's codes, and then a CRC-32 of all packets that have ended so far."""
    size = link.transmitter.symbol_samples
    codes = StreamGenerator(link).generate_short_packets()
    symbols = codes[: len(codes) // size * size].reshape(-1, size)
    model = IntegerReceiver(link)
    checksums = []
    for count in range(1, len(symbols) + 1):
        events = model.receive(symbols[:count].ravel())
        fields = (
            encode_record(event)[:_FIELD_COUNT].astype("<u4").tobytes() + (event.payload or b"") for event in events
        )
        checksums.append(zlib.crc32(b"".join(fields)))
    words = np.pad(symbols, ((0, 0), (0, size % 2))).astype("<u2").view("<u4")
    members = [
        f"{artifact.name}_state state",
        f"{artifact.name}_packet packet",
        "uint32_t crc",
        f"uint16_t adc[{2 * words.shape[1]}]",
    ]
    vectors = np.column_stack([words, checksums]).astype(np.uint32)
    return render_self_test(artifact, options, "self_test/receiver.c.j2", SelfTest("receive", members, vectors))
