"""Builds, pulls, loads and probes images."""
