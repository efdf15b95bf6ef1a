"""One image or one model on one host, with no service and no group data."""
