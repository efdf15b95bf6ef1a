"""Connections that last for as long as the controller holds them."""
