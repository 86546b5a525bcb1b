"""Blind interference alignment (BIA): the supersymbol and the achievable rates."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.tasks.allocation.channel.room import Room

MAX_SLOTS = 100_000


def compute_bia_rates(room: Room, channels: NDArray) -> NDArray[np.float64]:
    """Returns rates in Mb/s, shape (..., access points), for `channels` of shape (..., modes, access points)."""
    users = room.count
    access_point_count = room.access_points
    noise = np.append(
        np.full(access_point_count - 1, users), 1
    )  # cancellation adds the noise of the other users' slots
    values, vectors = np.linalg.eigh(np.swapaxes(channels, -1, -2) @ (channels / noise[:, None]) / users)
    bits = (vectors**2 @ np.log2(1 + np.maximum(values, 0))[..., None])[..., 0]
    return room.bandwidth_mhz / (access_point_count + users - 1) * bits


@dataclass(frozen=True)
class Supersymbol:
    """The BIA schedule for L access points and K users.

    Each user receives (L − 1)^(K − 1) vectors of L symbols. Each vector is sent in L slots, one for each mode.
    """

    modes: NDArray[np.intp]  # (slots, users): the mode that each detector is in
    vector_indices: NDArray[np.intp]  # (slots, users): index of the vector sent to that user, or −1

    @classmethod
    def build(cls, access_points: int, users: int) -> Supersymbol:
        shared_mode_count = access_points - 1  # modes of block 1
        if (
            shared_mode_count < 1
            or users < 1
            or (shared_mode_count + users) * shared_mode_count ** (users - 1) > MAX_SLOTS
        ):
            raise OwcError(
                f"A supersymbol requires at least 2 access points and 1 user, and at most {MAX_SLOTS:,} slots."
            )
        vectors = {others: index for index, others in enumerate(product(range(shared_mode_count), repeat=users - 1))}
        modes = list(product(range(shared_mode_count), repeat=users))
        sent = [[vectors[slot[:user] + slot[user + 1 :]] for user in range(users)] for slot in modes]
        for user, (others, index) in product(range(users), vectors.items()):  # block 2: one vector at a time
            modes.append((*others[:user], shared_mode_count, *others[user:]))
            sent.append([index if each == user else -1 for each in range(users)])
        return cls(np.array(modes), np.array(sent))

    def transmit(self, symbols: NDArray) -> NDArray:
        """Maps `symbols` (users, vectors, access points) to (slots, access points), without channel knowledge."""
        return (symbols[np.arange(len(symbols)), self.vector_indices] * (self.vector_indices >= 0)[..., None]).sum(1)

    def cancel_interference(self, user: int, received: NDArray) -> NDArray:
        """Returns the channel times each of `user`'s vectors, (vectors, modes), from its `received` sample per slot."""
        is_alone = (self.vector_indices >= 0).sum(1) == 1
        residual = received.copy()
        for other in set(range(self.vector_indices.shape[1])) - {user}:
            alone = received[is_alone & (self.vector_indices[:, other] >= 0)]  # in the order of that user's vectors
            residual[~is_alone] -= alone[self.vector_indices[~is_alone, other]]
        own = self.vector_indices[:, user] >= 0
        decoded = np.zeros((self.vector_indices.max() + 1, self.modes.max() + 1))
        decoded[self.vector_indices[own, user], self.modes[own, user]] = residual[own]
        return decoded
