"""Code for both the controller and a host: Python 3.9, standard library only, and no knowledge of where it runs."""
