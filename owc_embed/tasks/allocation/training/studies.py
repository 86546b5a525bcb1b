"""The paper's studies of a room: sum rate against beam waist, and BIA against zero forcing (ZF)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.tasks.allocation.channel.optics import compute_channels
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_positions, draw_problems, draw_problems_at
from owc_embed.tasks.allocation.channel.zero_forcing import compute_zf_rates
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.methods.solvers import solve_optimum
from owc_embed.tasks.allocation.problem import LIMITS, TINY, Problems

WAISTS_UM = (0.2, 0.3, 0.4, 0.55, 0.75, 1.0, 1.5, 2.5, 5.0)
CHANNEL_ERRORS = (0.01, 0.03, 0.1, 0.3, 1.0)
_SWEEP_ITERATIONS = 300


@dataclass(frozen=True)
class WaistSweep:
    room_count: int
    training_radius: float
    radii: list[float]  # at the detectors, for each of WAISTS_UM
    mean_rates: dict[str, list[float]]  # by method: the mean sum rate in Mb/s for each of WAISTS_UM


@dataclass(frozen=True)
class SchemeComparison:
    """Each array holds one sum rate per room, in Mb/s. All but `allocated` have every stream in full use."""

    room: Room
    bia: NDArray
    ideal_zf: NDArray  # no clipping and no channel error
    biased_zf: NDArray
    impaired_zf: NDArray  # with the room's bias and channel error
    mean_zf_by_error: dict[float, float]  # with the room's bias, for each of CHANNEL_ERRORS
    allocated: dict[str, dict[str, NDArray]]  # by scheme and allocator


@dataclass(frozen=True)
class RoomStudies:
    sweep: WaistSweep
    schemes: SchemeComparison


def sweep_beam_waist(room: Room, allocators: Mapping[str, Allocator], room_count: int, seed: int) -> WaistSweep:
    """Every beam waist is evaluated with the same user positions and demands."""
    radii = [room.compute_beam_radius(waist) for waist in WAISTS_UM]
    rates: dict[str, list[float]] = {name: [] for name in ("Optimum", *allocators)}
    for radius in radii:
        problems = draw_problems(room.model_copy(update={"radius": radius}), room_count, np.random.default_rng(seed))
        rates["Optimum"].append(float(problems.compute_sum_rate(solve_optimum(problems, _SWEEP_ITERATIONS)).mean()))
        for name, allocator in allocators.items():
            rates[name].append(float(_compute_sum_rates(allocator, problems).mean()))
    return WaistSweep(room_count, room.radius, radii, rates)


def compare_bia_with_zf(
    room: Room, allocators: Mapping[str, Allocator], room_count: int, seed: int
) -> SchemeComparison:
    generator = np.random.default_rng(seed)
    positions = draw_positions(room, room_count, generator)
    bia = draw_problems_at(room, positions, generator)
    gains = compute_channels(room, positions)
    zf_rates = compute_zf_rates(room, gains, room.bias, room.channel_error, seed)
    # Weights are scaled to give ZF the mean gain that the network was trained on.
    weights = np.minimum(bia.weights * bia.rates.mean() / max(zf_rates.mean(), TINY), LIMITS["weights"])
    schemes = {"BIA": bia, "ZF": replace(bia, rates=np.minimum(zf_rates, LIMITS["rates"]), weights=weights)}
    return SchemeComparison(
        room=room,
        bia=bia.rates.sum((1, 2)),
        ideal_zf=compute_zf_rates(room, gains).sum((1, 2)),
        biased_zf=compute_zf_rates(room, gains, room.bias).sum((1, 2)),
        impaired_zf=zf_rates.sum((1, 2)),
        mean_zf_by_error={
            error: float(compute_zf_rates(room, gains, room.bias, error, seed).sum((1, 2)).mean())
            for error in CHANNEL_ERRORS
        },
        allocated={
            scheme: {name: _compute_sum_rates(allocator, problems) for name, allocator in allocators.items()}
            for scheme, problems in schemes.items()
        },
    )


def _compute_sum_rates(allocator: Allocator, problems: Problems) -> NDArray:
    return problems.compute_sum_rate(allocator.allocate(problems)[0])
