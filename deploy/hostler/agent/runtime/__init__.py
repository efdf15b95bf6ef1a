"""Podman and Quadlet: containers, secrets, unit files, and what they need of the host."""
