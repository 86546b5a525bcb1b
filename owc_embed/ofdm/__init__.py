"""DCO-OFDM: the wire format, the FFT, the float and integer transmitters, a channel and a receiver."""
