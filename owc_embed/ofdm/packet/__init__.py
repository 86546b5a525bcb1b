"""Packets: their wire format, and the float and integer models of their transmitter and receiver."""
