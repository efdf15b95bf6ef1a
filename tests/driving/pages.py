"""The code blocks of a page of the manual: what to type, what to write, and what is then shown."""

import re
from dataclasses import dataclass

LEFT_OUT = "..."
# What differs from run to run: a hash, an address, a date, a size, a time and a speed.
VARYING = re.compile(
    r"\b[0-9a-f]{12,}\b|\b\d+(\.\d+){3}\b|\b\d{4}-\d\d-\d\d( [\d:]+)?|\b[\d.]+ ([KMG]iB|s|min)\b|(?<![\w.-])\d+\.\d+\b"
)


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def path(self):
        """A file's block names it in a comment on its first line."""
        return re.match(r"# (\S+)\n", self.text)[1]

    def side_of_diff(self, sign):
        return "".join(line[1:] for line in self.text.splitlines(keepends=True) if line[0] in (" ", sign))

    @property
    def commands(self):
        """Each with its exit code, which a comment may give, and the lines that it is shown to print."""
        text = self.text.replace("\\\n", "")
        typed = text.splitlines() if self.language == "sh" else re.split(r"(?m)^\$ ", text)[1:]
        for line, *shown in map(str.splitlines, typed):
            command, _, comment = line.partition("  # ")
            code = re.match(r"exits (\d+)", comment)
            yield command.strip(), int(code[1]) if code else 0, shown


def steps(page):
    """The blocks under each numbered heading, by its title."""
    sections = re.findall(r"(?ms)^## \d+\. (.*?)\n(.*?)(?=^## |\Z)", page.read_text())
    return {
        title: [Block(*found) for found in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", body)] for title, body in sections
    }


def not_printed(shown, printed):
    """The shown lines that are not among the printed ones, in that order. `...` stands for any text."""
    lines, missing = list(map(_steady, printed.splitlines())), []
    for line in shown:
        if line.strip() in ("", LEFT_OUT):
            continue
        pattern = ".*".join(map(re.escape, _steady(line).split(LEFT_OUT)))
        found = next((index for index, each in enumerate(lines) if re.fullmatch(pattern, each)), None)
        if found is None:
            missing.append(line)
        else:
            del lines[: found + 1]
    return missing


def _steady(line):
    return " ".join(VARYING.sub("#", line).split())
