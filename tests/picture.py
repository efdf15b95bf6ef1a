"""`make picture`: draw the README's terminal from a real run, with real llama.cpp on a lab host.

Lines are left out, and a mark takes their place. Nothing else of what Hostler printed is changed.
"""

import io
import re
import sys
from itertools import groupby

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

from driving import REPOSITORY
from driving.newcomer import COLUMNS, Newcomer
from lab import Lab, LabError

PICTURE = REPOSITORY / "docs/images/apply.svg"
SERVICES = "group_data/servers.yaml"
# The lines to show of each apply. Each pattern has to match one, so that new wording cannot empty the picture.
GOOD = ["gpu1$", "  install chat", "HOST", "gpu1 +chat +installed", "URL"]
BAD = ["gpu1$", "  restart chat", "    args", "HOST", "gpu1 +chat .*restored", "gpu1: chat failed", "Restored"]
# rich's own frame loads a web font.
FRAME = re.sub(r"(?s)@font-face.*?}}|<!--.*?-->", "", CONSOLE_SVG_FORMAT).replace(
    "Fira Code", "Menlo, Consolas, 'DejaVu Sans Mono'"
)


def typed(command):
    return Text.assemble(("$ ", "bold cyan"), (command, "bold"))


def abridged(printed, patterns):
    lines = [line for line in Text.from_ansi(printed).split() if line.plain.strip()]
    for pattern in patterns:
        if not any(re.match(pattern, line.plain) for line in lines):
            raise LabError(f"No line matches {pattern!r}. Bring tests/picture.py up to date with:\n{printed}")
    for is_shown, run in groupby(lines, lambda line: any(re.match(each, line.plain) for each in patterns)):
        yield from run if is_shown else [Text("...", "dim")]


def record(lab):
    user = Newcomer(lab, [lab.host("gpu1", images=False)], lab.folder / "user")
    # Colours, but not the table of progress, which a terminal wipes at the end.
    user.env.update(TERM="xterm", TTY_INTERACTIVE="0", NO_COLOR="")

    def show(command, patterns=(), code=0):
        printed = user.type(command, code)
        print(f"$ {command}\n{printed}", flush=True)
        return [typed(command), *abridged(printed, patterns)]

    return [
        *show("hostler init fleet --host gpu1"),
        *show("cd fleet"),
        *show("hostler apply -y", GOOD),
        Text(),
        *show(f"echo '      chat-template: llama2' >> {SERVICES}    # wrong for this model"),
        *show("hostler apply -y", BAD, code=1),
    ]


def draw(lines):
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    for line in lines:
        console.print(line)
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_text(console.export_svg(title="", code_format=FRAME, unique_id="apply"))
    print(f"Wrote {PICTURE.relative_to(REPOSITORY)}.")


def main():
    try:
        with Lab() as lab:
            draw(record(lab))
    except LabError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
