"""Code that runs only on a host. It is sent over SSH, so it keeps to Python 3.9 and the standard library."""
