"""The smoke check. The host and the controller both run it, each with a transport of its own."""
