"""Fills the templates. A project's own `templates/` overrides the packaged one, file by file."""

import traceback
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import jinja2

from ..errors import Invalid
from ..gateway import files as gateway_files
from . import naming, quoting

UNIT = "unit.container.j2"
ENTRYPOINT = "entrypoint.sh.j2"
_PACKAGED = Path(__file__).parents[1] / "templates"


class Templates:
    def __init__(self, root: Path) -> None:
        self._own_folder = root / "templates"
        own = jinja2.FileSystemLoader(self._own_folder, "utf-8-sig")
        packaged = jinja2.FileSystemLoader(_PACKAGED)
        self._jinja = jinja2.Environment(
            # With the prefix, an override can include the template that it replaces.
            loader=jinja2.ChoiceLoader([own, packaged, jinja2.PrefixLoader({"hostler": packaged})]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        for function in (quoting.shell_word, quoting.unit_text, quoting.unit_word, quoting.volume, quoting.comment):
            self._jinja.filters[function.__name__] = function
        self._jinja.tests["plain"] = quoting.is_plain

    @cached_property
    def own_digests(self) -> dict[str, str]:
        """In a checkout of Hostler the project's templates are the packaged ones, and override nothing."""
        names = (UNIT, ENTRYPOINT, gateway_files.CONFIG, gateway_files.ENTRYPOINT)
        own = {name: path for name in names if (path := self._own_folder / name).is_file()}
        return {
            name: naming.digest(path.read_bytes().hex())
            for name, path in own.items()
            if not path.samefile(_PACKAGED / name)
        }

    def compile(self) -> None:
        """Finds the faults of the project's own templates early. Hostler's can wait until the hosts are busy."""
        for name in (name for name in (UNIT, ENTRYPOINT) if (self._own_folder / name).exists()):
            try:
                self._jinja.get_template(name)
            except jinja2.TemplateSyntaxError as error:
                raise Invalid(f"{error.filename}:{error.lineno}: {error.message} Nothing was changed.") from None
            except UnicodeError:
                raise Invalid(f"templates/{name} is not UTF-8. Save it as that. Nothing was changed.") from None

    def render(self, name: str, values: Mapping[str, object]) -> str:
        try:
            return self._jinja.get_template(name).render(values)
        except Exception as error:  # A user's template can raise anything.
            frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.endswith(".j2")]
            place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else name
            raise Invalid(f"{place}: {error}. The template's variables are {', '.join(sorted(values))}.") from None
