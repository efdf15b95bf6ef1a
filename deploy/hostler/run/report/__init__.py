"""What a check found, and how a run ended."""
