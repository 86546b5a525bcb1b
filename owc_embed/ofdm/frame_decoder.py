"""Corrects the timing and the flicker of one frame, and equalises it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.ofdm.clock import estimate_clock_offset, measure_drift
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.demapper import Demapper, Points
from owc_embed.ofdm.equalizer import TRIAL_SYMBOLS, Equalization, Equalizer
from owc_embed.ofdm.flicker import estimate_initial_flicker, estimate_residual_flicker
from owc_embed.ofdm.frame import Frame
from owc_embed.ofdm.frame_check import find_defect, find_faded_carriers
from owc_embed.ofdm.timing import estimate_window_advance

_FLICKER_REFINEMENT_COUNT = 3
_CLEAN_COHERENCE = 0.9  # below it, wrong decisions may hide a drift from `measure_drift`
_MAX_CLOCK_OFFSET_PPM = 900  # near the estimator's limit, where it no longer follows the drift


class FrameDecoder:
    """Decodes `symbol_count` data symbols after a preamble, or all up to the end of the samples if it is None."""

    def __init__(
        self, config: TransmitterConfig, qam: int | None, symbol_count: int | None, tracks_clock: bool
    ) -> None:
        self.demapper = Demapper(config, qam)
        self._config = config
        self._qam = qam
        self._equalizer = Equalizer(config, self.demapper)
        self._symbol_count = symbol_count
        self._tracks_clock = tracks_clock

    def is_frame_at(self, samples: NDArray[np.float64], start: int) -> bool:
        """Whether the first data symbols after a preamble at `start` are decodable."""
        config = self._config
        trial = FrameDecoder(config, self._qam, None, self._tracks_clock)
        symbol_count = config.preamble + min(self._symbol_count or TRIAL_SYMBOLS, TRIAL_SYMBOLS)
        first = max(start - config.symbol_samples, 0)
        end = start + symbol_count * config.symbol_samples + config.fft // 2
        try:
            _, result = trial.equalize_frame(samples[first:end], start - first)
        except OwcError:  # the frame is incomplete
            return False
        return trial._find_defect(result.points) is None

    def equalize_frame(self, samples: NDArray[np.float64], start: int) -> tuple[Frame, Equalization]:
        """Keeps a correction of flicker or clock offset only if it lowers the error, so that none adds noise."""
        config = self._config
        if start < -config.cyclic_prefix:
            raise OwcError(f"The samples begin {-start:,} into the frame's preamble. Start the capture earlier.")
        frame = Frame(
            samples, start + config.cyclic_prefix, config.fft, config.symbol_samples, self._equalizer.carriers
        )
        frame = self._select_window_advance(frame)
        if frame.count_symbols() > config.preamble:
            frame = self._cancel_initial_flicker(frame)
            result = self._equalize(frame)
            if self._tracks_clock:
                frame, result = self._track_clock(frame, result)
            frame, result = self._cancel_residual_flicker(samples, frame, result)
        available_count = max(frame.count_symbols() - config.preamble, 0)
        if available_count < (required_count := self._symbol_count or 1):
            raise OwcError(
                f"The frame at sample {start:,} has only {available_count:,} of {required_count:,} data symbols."
            )
        return frame, result

    def check_points(self, points: Points, start: int, clock_offset_ppm: float) -> None:
        prefix = f"The frame at sample {start:,} cannot be decoded"
        if defect := self._find_defect(points):
            raise OwcError(
                f"{prefix}: {defect}. Check the SNR, and that the link, the QAM order, the symbol count and the "
                "sample rate match the transmitter's."
            )
        if abs(clock_offset_ppm) > _MAX_CLOCK_OFFSET_PPM:
            raise OwcError(f"{prefix}: its sample rate is over {_MAX_CLOCK_OFFSET_PPM} ppm from the transmitter's.")
        if clock_offset_ppm and len(carriers := find_faded_carriers(points, self._config, self.demapper)):
            raise OwcError(
                f"{prefix}: with its clock offset of {clock_offset_ppm:.3g} ppm, the carriers from "
                f"{carriers[0]} up fade as the sampling phase drifts. Add those above 0.45 fft to transmitter.unused."
            )

    def _find_defect(self, points: Points) -> str | None:
        return find_defect(points, self._config, self.demapper, self._symbol_count is not None)

    def _list_symbols(self, frame: Frame, max_data_count: int | None = None) -> NDArray[np.int64]:
        """Returns the indices of the training symbols and of the data symbols to decode."""
        limits = [self._config.preamble + count for count in (self._symbol_count, max_data_count) if count]
        return np.arange(min([frame.count_symbols(), *limits]))

    def _equalize(self, frame: Frame) -> Equalization:
        return self._equalizer.equalize(frame.compute_spectra(self._list_symbols(frame)))

    def _cancel_initial_flicker(self, frame: Frame) -> Frame:
        flicker = estimate_initial_flicker(frame, len(self._list_symbols(frame)))
        if flicker is None:
            return frame
        symbols = self._list_symbols(frame, TRIAL_SYMBOLS)
        corrected = self._select_window_advance(replace(frame, samples=frame.samples - flicker))
        if corrected.count_symbols() < len(symbols):
            corrected = replace(corrected, advance=frame.advance)
        return min(frame, corrected, key=lambda each: self._estimate_initial_error(each, symbols))

    def _cancel_residual_flicker(
        self, samples: NDArray[np.float64], frame: Frame, result: Equalization
    ) -> tuple[Frame, Equalization]:
        """Fits the flicker again from the original `samples`, given the decisions of `result`."""
        has_adaptive_bias = self._config.bias_request is not None
        for _ in range(_FLICKER_REFINEMENT_COUNT):
            flicker = estimate_residual_flicker(replace(frame, samples=samples), result, has_adaptive_bias)
            if flicker is None:
                break
            corrected = replace(frame, samples=samples - flicker)
            if not (corrected_result := self._equalize(corrected)).is_better_than(result):
                break
            has_converged = corrected_result.noise_variance > 0.9 * result.noise_variance
            frame = corrected
            result = corrected_result
            if has_converged:
                break
        return frame, result

    def _track_clock(self, frame: Frame, result: Equalization) -> tuple[Frame, Equalization]:
        _, drift_error = measure_drift(frame, self._list_symbols(frame), result)
        is_clean = self.demapper.compute_coherence(result.points).mean() > _CLEAN_COHERENCE
        if is_clean and not result.is_significant(drift_error):
            return frame, result
        clock_offset = estimate_clock_offset(
            frame, self._config, self.demapper, self._symbol_count or len(frame.samples)
        )
        tracked = self._select_window_advance(replace(frame, clock_offset=clock_offset))
        if tracked.count_symbols() <= self._config.preamble:
            return frame, result
        tracked_result = self._equalize(tracked)
        if tracked_result.is_better_than(result) and not self._find_defect(tracked_result.points):
            return tracked, tracked_result
        return frame, result

    def _estimate_initial_error(self, frame: Frame, symbols: NDArray[np.int64]) -> float:
        return self._equalizer.estimate_initial_error(frame.compute_spectra(symbols))

    def _select_window_advance(self, frame: Frame) -> Frame:
        """Returns `frame` with the advance that minimises inter-symbol interference.

        Unused carriers blur the impulse response that the preamble gives, so other candidates are tried on the first
        data symbols.
        """
        config = self._config
        prefix = config.cyclic_prefix
        response = np.zeros(config.fft // 2 + 1, complex)
        response[frame.carriers] = self._equalizer.estimate_initial_response(
            replace(frame, advance=min(prefix // 4, frame.prefix_end)).compute_spectra(np.arange(config.preamble))
        )
        initial = replace(frame, advance=min(estimate_window_advance(response, prefix), frame.prefix_end))
        symbols = self._list_symbols(initial, TRIAL_SYMBOLS)
        if len(symbols) <= config.preamble:
            return initial
        advances = {0, 1, 2, 4, *(prefix * sixteenths // 16 for sixteenths in (1, 2, 4, 8, 12))}
        candidates = [replace(frame, advance=n) for n in sorted(advances) if n <= min(prefix, frame.prefix_end)]
        errors = {
            candidate.advance: self._estimate_initial_error(candidate, symbols)
            for candidate in (initial, *candidates)
            if candidate.count_symbols() >= len(symbols)
        }
        errors[initial.advance] /= 1 + 3 / np.sqrt(len(frame.carriers))  # a smaller difference may be noise
        return replace(frame, advance=min(errors, key=errors.__getitem__))
