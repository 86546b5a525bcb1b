"""The error-correcting codes of a frame. These functions define every bit of the C in firmware_templates/coding."""

from owc_embed.ofdm.coding.frames import CODES, count_coded_bits, decode_frame, encode_frame

__all__ = ["CODES", "count_coded_bits", "decode_frame", "encode_frame"]
