"""Connections that the system's own `ssh` makes and keeps."""
