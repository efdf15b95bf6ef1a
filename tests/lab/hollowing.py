"""Makes an upstream build file run in seconds: each RUN keeps its mounts and does nothing, as does an ADD of a URL.

That proves the syntax, the stages, the arguments and the context under real podman, and nothing about the commands.
"""

import re

_RUN = re.compile(r"(?i)RUN\s+((?:--\S+\s+)*)")
_HEREDOC = re.compile(r"""<<-?["']?([A-Z]\w*)""")


def instructions(text):
    lines = iter(line for line in text.splitlines() if not line.lstrip().startswith("#"))
    for line in lines:
        while line.rstrip().endswith("\\"):
            line = line.rstrip()[:-1] + next(filter(str.strip, lines))
        for end in _HEREDOC.findall(line):
            while not line.endswith(f"\n{end}"):
                line += "\n" + next(lines)
        if line.strip():
            yield line.strip()


def hollowed(text):
    def hollow(instruction):
        if re.match(r"ADD .*://", instruction):
            return "RUN true"
        if not (found := _RUN.match(instruction)):
            return instruction
        return f"RUN {found[1]}true" + (" <<END\nEND" if _HEREDOC.search(instruction) else "")

    comments = [line for line in text.splitlines() if line.startswith("# ")]  # They may name a build context.
    return "\n".join([*comments, *map(hollow, instructions(text))]) + "\n"


def products(text):
    """The paths that are taken from other stages, which the hollow steps will not have made."""
    paths = []
    for instruction in instructions(text):
        if instruction.startswith("COPY") and "--from=" in instruction:
            paths += [word for word in instruction.split()[1:-1] if not word.startswith("--")]
        for mount in re.findall(r"--mount=(\S*from=\S*)", instruction):
            paths += re.findall(r"(?:src|source)=([^,]+)", mount)
    return sorted({"/" + path.replace("*", "any").strip("/") for path in paths if "$" not in path} - {"/"})
