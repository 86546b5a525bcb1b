"""Sends a file as packets: `encode` and `decode`."""
