"""Weights and other large files: fetching, verifying, staging and sharing them."""
