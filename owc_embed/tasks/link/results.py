"""The result of `simulate` for a link file."""

from owc_embed.ofdm.simulation.results import ResultModel, SweepResult

TARGET_PER = 0.1


class BiasTarget(ResultModel):
    snr_margin_db: float
    ber: float


class PacketCurve(ResultModel):
    fec: str
    packet_count: int  # per SNR
    corrupt_packets: int  # delivered with a wrong payload, over all SNRs
    required_snr_db: float | None  # for a packet error rate of TARGET_PER
    snr_db: list[float]
    packet_error_rate: list[float]
    goodput_bits_per_sample: list[float]


class PacketResults(ResultModel):
    byte_count: int  # of each payload
    curves: list[PacketCurve]


class LinkReport(SweepResult):
    name: str
    added_preamble: int  # training symbols that the simulation added to a link that has none
    replaced_bias_target: BiasTarget | None  # set if a fixed bias for this target replaced an adaptive one
    packets: PacketResults | None  # None without a [packet] table
    out: str | None  # the path of the HTML page
