"""Simulation of a link file, and its report."""
