"""Finds out what a server that answers can do, and holds it to what its config asks for."""
