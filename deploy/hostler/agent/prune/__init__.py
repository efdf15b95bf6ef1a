"""Frees what no kept release needs or, for an uninstall, all that Hostler made."""
