"""Changes what runs: all of a switch is committed, or what ran before is restored."""
