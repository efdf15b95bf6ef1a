"""Gets images and files onto the hosts that lack them."""
