"""Reads the file that starts a server today, and writes the group data that runs the same server."""
