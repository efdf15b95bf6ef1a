"""`hostler try`: prepares variants of a service, and has its host try them."""
