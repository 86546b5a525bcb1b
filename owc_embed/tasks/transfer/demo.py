"""The files of the demo's transfer, and the simulated channel between its `encode` and `decode` steps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from owc_embed.common.files import FileFormat, check_destination, check_identical, write_files
from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.link import load_link
from owc_embed.waveforms.writing import WaveformWriter

_LINK = b"""[transmitter]
fft = 256
qam = 16

[packet]
fec = "conv-1/2"
max_bytes = 1000

[channel]
sample_rate = 1e6
led_cutoff = 3e5
delay = 123.4
clock_offset_ppm = 50
flicker_amplitude = 12
tone_amplitude = 0.05
tone_frequency = 65e3
ac_coupling_cutoff = 200
adc_rms_fraction = 0.025
snr_db = 22
"""
_MESSAGE = b"".join(b"Line %d of a file that owc-embed sends over a simulated link.\n" % index for index in range(200))
CHANNEL_DESCRIPTION = (
    "The simulated channel adds the LED's low-pass, a clock offset, mains flicker, a tone, AC coupling and noise."
)


@dataclass(frozen=True)
class TransferDemo:
    link: Path
    message: Path
    waveform: Path
    capture: Path
    received: Path
    report: Path

    @staticmethod
    def from_directory(directory: Path) -> TransferDemo:
        names = ("demo_link.toml", "message.txt", "waveform.npy", "simulated_capture.npy", "received.txt")
        link, message, waveform, capture, received = (directory / name for name in names)
        return TransferDemo(link, message, waveform, capture, received, Path(f"{received}.html"))

    def check_destinations(self, force: bool) -> None:
        for path, content in ((self.link, _LINK), (self.message, _MESSAGE), (self.received, _MESSAGE)):
            check_identical(path, content, force)
        check_destination(self.waveform, FileFormat.WAVEFORM, force)
        check_destination(self.capture, FileFormat.WAVEFORM, force)
        check_destination(self.report, FileFormat.DECODE_REPORT, force)

    def write_inputs(self, force: bool) -> None:
        write_files({self.link: _LINK, self.message: _MESSAGE}, force)

    def simulate_capture(self, force: bool) -> None:
        """Passes the waveform through the link's channel, and writes the ADC codes."""
        link = load_link(self.link)
        channel = Channel.from_settings(link.channel)
        assert channel.snr_db is not None
        adc_bits = link.receiver.adc_bits
        codes = channel.capture_codes(np.load(self.waveform), link.transmitter, channel.snr_db, adc_bits)
        WaveformWriter(self.capture, adc_bits, channel.sample_rate, force).write_codes([codes])
