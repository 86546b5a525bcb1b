"""The C generator of the DCO-OFDM transmitter."""
