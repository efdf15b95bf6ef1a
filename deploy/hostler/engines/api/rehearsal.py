"""How an engine is made to judge a launch without carrying it out."""


class Rehearsal:
    """What an engine says here decides what runs in the throw-away container, and how its output is read."""
