"""Tries a release's container beside the server that it is to replace."""
