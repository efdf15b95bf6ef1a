"""The selected hosts, their snapshots and their plans."""
