"""Frees what no kept release needs."""
