"""What an engine implements, and what it is given. All of it is pure: no host, no network."""
