"""Writes waveform files, and reads captures in bounded memory."""
