"""What was built, as a cell of a table."""


def cell(commit: str | None, changes: str | None) -> str:
    return " + ".join(filter(None, [commit, changes])) or "-"
