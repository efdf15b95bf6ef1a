"""What Hostler remembers on this host, and where."""
