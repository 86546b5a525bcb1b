"""The 16-bit real FFT: its twiddles, value bounds, plan and integer model. It imports nothing else from `ofdm`."""
