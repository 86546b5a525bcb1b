"""The metadata of an allocator's C export. Field names are the keys of NAME.check.npz and of `--json`."""

from pydantic import NonNegativeInt, PositiveInt

from owc_embed.pipeline.metadata import ComponentMetadata


class AllocatorMetadata(ComponentMetadata):
    access_points: PositiveInt
    users: PositiveInt  # in the representative rooms
    iterations: NonNegativeInt
    tolerance: float  # the largest difference of a share from the NumPy model's
