"""`hostler fit`: which of a repo's models fit where, by preflight's own estimate."""
