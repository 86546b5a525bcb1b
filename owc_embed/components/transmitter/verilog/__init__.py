"""The Verilog transmitter, which outputs two samples per clock."""
