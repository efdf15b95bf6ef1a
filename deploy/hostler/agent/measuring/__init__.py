"""Load tests: how fast a server is, over prompt lengths and concurrency."""
