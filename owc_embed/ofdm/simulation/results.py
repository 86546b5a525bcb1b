"""The results of a link simulation. `model_dump` gives the keys of `simulate --json`."""

from pydantic import ConfigDict

from owc_embed.common.record import Record

_JSON_KEYS = {
    "floating_point": "float",
    "fixed_point": "fixed",
    "max_carrier_bits": "most_bits",
    "clipped_fraction": "clipped_share",
    "energy_beyond_prefix": "beyond_prefix",
    "replaced_bias_target": "bias_stands_in_for",
}


class ResultModel(Record):
    model_config = ConfigDict(
        alias_generator=lambda name: _JSON_KEYS.get(name, name),
        validate_by_name=True,
        serialize_by_alias=True,
    )


class LinkSummary(ResultModel):
    fft: int
    cyclic_prefix: int
    dac_bits: int
    bias: float
    full_scale: float
    qam: int | None  # None with bit loading
    data_carriers: int
    pilots: int
    max_carrier_bits: int
    payload_bytes: int
    sample_rate: float | None
    led_saturation: float | None
    channel_taps: int
    energy_beyond_prefix: float  # a fraction of the channel's energy


class SnrCurve(ResultModel):
    snr_db: list[float]
    ber: list[float]


class TheorySnrCurve(SnrCurve):
    unclipped_ber: list[float]


class BiasCurve(ResultModel):
    bias: list[float]
    ber: list[float]


class PaprCurve(ResultModel):
    papr_db: list[float]
    ccdf: list[float]


class Spectra(ResultModel):
    """Power spectral densities in dB, from 0 Hz to half the sample rate."""

    sent: list[float]
    error: list[float]  # of the difference from the float reference
    received: list[float]


class Constellation(ResultModel):
    i: list[float]
    q: list[float]


class LinkMetrics(ResultModel):
    """The metrics that both simulation and theory give. None means that the sweep does not determine the value."""

    required_snr_db: float | None
    best_bias: float | None
    ber: float  # at the link's bias and the operating SNR
    clipped_fraction: float
    alpha: float  # Bussgang's gain
    sdr_db: float | None
    papr_db: float | None  # that 1% of symbols exceed
    by_papr: PaprCurve
    by_snr: SnrCurve
    by_bias: BiasCurve
    constellation: Constellation


class SimulatedMetrics(LinkMetrics):
    lost_frames: int
    spectrum_db: Spectra


class TheoryMetrics(LinkMetrics):
    by_snr: TheorySnrCurve
    unclipped_snr_db: float | None


class SweepResult(ResultModel):
    link: LinkSummary
    seed: int
    bits: int  # per operating point
    frames: int
    frame_symbols: int
    target_ber: float
    operating_snr_db: float
    noise_density_db: float
    fixed_point_loss_db: float | None
    floating_point: SimulatedMetrics
    fixed_point: SimulatedMetrics
    theory: TheoryMetrics
