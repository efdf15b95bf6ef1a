"""A line of a server's log that gives away why it failed to start."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Signature:
    # A regular expression, looked for in each line.
    pattern: str
    # It follows a colon, and ends in no full stop.
    cause: str
    fix: str
