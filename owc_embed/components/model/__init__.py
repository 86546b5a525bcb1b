"""Exports of forests and tensor graphs."""
