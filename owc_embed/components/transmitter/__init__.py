"""Exports of the DCO-OFDM transmitter."""
