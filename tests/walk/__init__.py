"""A seeded random walk over what people do to a host, with faults at random moments."""
