"""Imports float and int8 .tflite files."""

from owc_embed.importers.tflite.load import import_tflite, is_tflite

__all__ = ["import_tflite", "is_tflite"]
