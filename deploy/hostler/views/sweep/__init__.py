"""The result of `hostler try`: ranked, and then as a table, as JSON and as a plot."""
