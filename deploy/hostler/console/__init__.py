"""What the user sees of a command: text, progress, questions and Ctrl-C."""
