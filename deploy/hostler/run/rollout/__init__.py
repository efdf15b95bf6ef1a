"""Switches hosts in waves, for an apply, a rollback or a restart."""
