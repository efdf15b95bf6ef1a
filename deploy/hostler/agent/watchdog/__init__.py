"""Between switches: finds a wedged server, restarts it, and tells the hook."""
