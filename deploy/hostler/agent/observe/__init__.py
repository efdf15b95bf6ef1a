"""Reads how this host and its servers are doing. Nothing here changes them."""
