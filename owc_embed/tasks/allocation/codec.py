"""Lets `ir.model_file` store an allocator."""

from owc_embed.ir.model_file import ModelCodec
from owc_embed.tasks.allocation.problem import list_input_names
from owc_embed.tasks.allocation.storage import deserialize_allocator, serialize_allocator

ALLOCATOR_CODEC = ModelCodec(
    serialize_allocator,
    deserialize_allocator,
    count_inputs=lambda allocator: len(list_input_names(allocator.users, allocator.access_points)),
)
