"""Says what differs between two releases, in the config's own words."""
