"""Everything that is done while the old servers keep serving."""
