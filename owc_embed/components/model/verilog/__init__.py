"""Verilog exports of forests and integer networks."""
