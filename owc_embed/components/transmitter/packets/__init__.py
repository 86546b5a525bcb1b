"""The packet interface of the C transmitter, for a link with a [packet] table."""
