"""Writes fully int8 .tflite files."""

from owc_embed.backends.tflite.generate import describe_tflite_usage, find_int8_subgraph, serialize_tflite_model

__all__ = ["describe_tflite_usage", "find_int8_subgraph", "serialize_tflite_model"]
