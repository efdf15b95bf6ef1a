"""docs/config.md."""

from hostler.config import schema, yaml_loader
from hostler.config.validation import sections_in

from .markdown import NOTICE, table

_TITLES = {
    schema.HostConfig: "Top level",
    schema.Service: "Service",
    schema.Image: "Image",
    schema.Source: "Source",
    schema.SecretRef: "Secret",
}

_HEAD = f"""\
{NOTICE}
# Config reference

`hostler show INVENTORY` prints the merged config, and `--origins` adds the file that each value came from.

## Layers

`group_data/` sits beside `inventories/`. A host's config is these layers, merged in order, with the later one winning:

1. `all.yaml`
2. `GROUP.yaml` for each of its groups, in inventory order
3. `HOST.yaml`
4. pyinfra's own data: `.py` group data, host data, and then `--data services.chat.port=8001`

pyinfra's data may have other uses for `gateway`, `address` and `notify`, so there only a mapping, an IP address and a
secret's reference count as Hostler's.

`.yml` works too. The group that pyinfra names after the inventory file loads no YAML. A file that matches
no host or group gets a warning.

## Merging

- Mappings merge deeply, lists replace, and `null` removes. A key with nothing after its colon is `null`, but
  inside `{{ }}`, or as a flag, a variable or a secret, it is an error.
- A layer that sets a source key, such as `git`, `pull`, `hub` or `path`, replaces that whole image or source.
- A secret reference replaces the one below it.
- Anchors and `<<` work within a file. A top-level key that starts with `x-` is ignored, so it can hold them.

## Scalars

Scalars keep the text that was typed: `off`, `no`, `1.10`, `010` and `1234e56` reach the engine as such. Numbers may be
quoted. A time is in seconds, or has units, as in `90s`, `15m` or `1h 30m`. One value may stand for a list of one,
except in a service's `command`.

## Flags and variables

| In `args` | The engine gets |
|---|---|
| `max-ctx: 8192`, `max_ctx: 8192` | `--max-ctx 8192` |
| `-ngl: 99`, `--some_flag: 1` | a key that starts with `-`, as it is |
| `mmap: true` | `--mmap` |
| `mmap: false` | `--no-mmap` if the pinned engine has that flag, else nothing |
| `origins: [a, b]` | `--origins a b` |
| `header: [[a], [b]]` | `--header a --header b` |
| `limits: {{image: 2}}` | `--limits` and the mapping as JSON |

Only unquoted `true` and `false` are booleans here. `True` and `yes` are text, which [preflight](preflight.md) refuses
on a flag that takes no value. Inside a mapping, unquoted `True` and `False` are errors. `null` removes a key there too,
so quote JSON that needs a null. Nothing is substituted in `args` or `env`.

Saying one thing twice is an error: the host, port or model in `args`, one flag in both `args` and `settings`, or a
`unit` key that Hostler must own. Repeatable `unit` keys add to Hostler's. A variable set through `unit` beats `env`,
which beats Hostler's defaults and the image's own.

## Limits

A file is refused if it is larger than {yaml_loader.MOST_BYTES >> 20} MiB, is nested more than \
{yaml_loader.MOST_DEPTH} levels deep, or has more than {yaml_loader.MOST_VALUES:,} values once
its aliases are expanded. It must be one YAML document in UTF-8 or UTF-16, indented with spaces, with no tags.

## In an editor

`hostler init` writes `hostler.schema.json`, and names it on the first line of each YAML file for the YAML language
server. After an upgrade, delete it and run `hostler init .`, which writes only the files that are missing.
"""


def page():
    sections = [schema.HostConfig]
    for section in sections:
        inner = (each for field in section.model_fields.values() for each in sections_in(field.annotation))
        sections += [each for each in dict.fromkeys(inner) if each not in sections]
    return "\n".join([_HEAD, *map(_section, sections)])


def _title(section):
    return _TITLES.get(section, section.__name__)


def _section(section):
    rows = [(f"`{name}`", _default(field), _meaning(section, name)) for name, field in section.model_fields.items()]
    parts = [f"## {_title(section)}", table(["Key", "Default", "Meaning"], rows)]
    if issubclass(section, schema.OneOf):
        kinds = [
            f"`{key}`" + (f" (with {', '.join(f'`{each}`' for each in sorted(others))})" if others else "")
            for key, others in section.companions.items()
        ]
        parts.insert(1, "Exactly one of:\n\n" + "\n".join(f"- {kind}" for kind in kinds))
    return "\n\n".join(parts) + "\n"


def _default(field):
    if field.default_factory or field.default in (None, [], {}):
        return ""
    return f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"


def _meaning(section, name):
    field = section.model_fields[name]
    if not field.description:
        raise ValueError(f"{section.__name__}.{name} has no description. Give it one in config/schema.py.")
    forms = section.model_json_schema()["properties"][name]
    choices = [choice for form in forms.get("anyOf", [forms]) for choice in form.get("enum", [])]
    words = [f"One of {', '.join(f'`{choice}`' for choice in choices)}."] if choices else []
    titles = map(_title, sections_in(field.annotation))
    return " ".join([*words, field.description, *(f"See [{each}](#{each.lower()})." for each in titles)])
