"""Predicts the minimum DC bias at which a block of DCO-OFDM symbols meets a target BER."""
