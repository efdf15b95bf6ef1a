"""docs/config.md."""

from hostler.config import schema, yaml_loader
from hostler.config.validation import sections_in

from .markdown import NOTICE, table

# Each section of the schema, in the page's order, with its title and its first sentence.
_SECTIONS = {
    schema.HostConfig: ("Top level", "These keys apply to a whole host."),
    schema.Service: ("Service", "Each entry of `services` declares one server."),
    schema.Image: ("Image", "`image` names a container image to [build](builds.md) or to [pull](registries.md)."),
    schema.Source: ("Source", "`model`, `draft`, and each of `adapters` and `files` name a [source](models.md)."),
    schema.SecretRef: ("Secret", "The config holds no [secret](secrets.md). It says where the controller finds one."),
    schema.Smoke: ("Smoke", "`smoke` sets the [request that a new server must answer](smoke.md)."),
    schema.Tuning: (
        "Tuning",
        "`tuning` is for [vLLM](engines/vllm.md#tuning) and [SGLang](engines/sglang.md#hicache).",
    ),
    schema.Watchdog: ("Watchdog", "A [watchdog](watchdog.md) restarts a server that has stopped generating."),
    schema.Rollout: ("Rollout", "`rollout` sorts the hosts into [waves](rollouts.md#waves), which change in turn."),
    schema.Gateway: ("Gateway", "A [gateway](gateway.md) gives the fleet one URL, and routes requests by model."),
    schema.Tls: ("Tls", "`tls` makes a gateway serve HTTPS."),
}

_HEAD = f"""\
{NOTICE}
# Config reference

This page lists every key that you can write in `group_data/`, the folder of YAML files beside `inventories/`.
For example, these two files give each host of the group `servers` a service, and change one flag on one host:

```yaml
# group_data/servers.yaml
services:
  chat:
    engine: vllm
    image: {{pull: "docker.io/vllm/vllm-openai:v0.35.0"}}
    model: {{hub: Qwen/Qwen3-8B}}
    args: {{max-model-len: 32768}}
```

```yaml
# group_data/gpu1.yaml
services:
  chat:
    args: {{max-model-len: 8192}}
```

```sh
hostler show inventories/hosts.py --origins    # the merged config, with the file and line of each value
```

In the [tables of keys](#top-level), the *controller* is the machine where you run Hostler. A *release* is everything
that one service runs with, and a *switch* replaces one release with the next. A *pin* is the commit or digest that
`hostler.lock` has recorded for a name.

## Layers

Hostler merges these layers into each host's config. A later layer wins.

1. `all.yaml`
2. `GROUP.yaml` for each of the host's groups, in inventory order
3. `HOST.yaml`
4. pyinfra's own data: `.py` group data, host data, and then `--data services.chat.port=8001`

A file may also end in `.yml`. One that matches no host or group gets a warning. The group that pyinfra makes from the
inventory file's name loads no YAML, unless the inventory defines that group itself.

Other deploys may use the names `gateway`, `address` and `notify` in pyinfra's data. So there, Hostler takes `gateway`
only if it is a mapping, `address` if it is an IP address, and `notify` if it refers to a secret.

## Merging

- Mappings merge deeply, a list replaces the earlier list, and `null` removes a key.
- A key with nothing after its colon is `null`. That is an error where it is probably a slip: inside `{{ }}`, and for a
  flag, a variable, a secret, `watchdog`, `notify`, `gateway` or the gateway's `keys` and `tls`.
- A layer that says where an image or a model comes from, as with `git`, `pull`, `hub` or `path`, replaces that whole
  section. A secret is replaced whole too.
- Anchors and `<<` work within a file. Hostler ignores a top-level key that starts with `x-`, so keep anchors there.

## Scalars

A value keeps the text that you typed, so `off`, `no`, `1.10`, `010` and `1234e56` reach the engine unchanged. Numbers
may be quoted. A time is in seconds, or has units, as in `90s`, `15m` or `1h 30m`. You can write a single value in place
of a list of one, except in a service's `command`.

## Flags and variables

A service's `args` become the engine's flags, and its `env` the engine's environment variables.

| In `args` | The engine gets |
|---|---|
| `max-ctx: 8192`, `max_ctx: 8192` | `--max-ctx 8192` |
| `-ngl: 99`, `--some_flag: 1` | `-ngl 99`, `--some_flag 1`: a key that starts with `-` stays as it is |
| `mmap: true` | `--mmap` |
| `mmap: false` | `--no-mmap` if the engine in the image has that flag, or else nothing |
| `origins: [a, b]` | `--origins a b` |
| `header: [[a], [b]]` | `--header a --header b` |
| `limits: {{image: 2}}` | `--limits` and the mapping as JSON |

Only unquoted `true` and `false` are booleans here. `True` and `yes` are text, which [preflight](preflight.md) refuses
for a flag that takes no value. Inside a mapping, unquoted `True` and `False` are errors. `null` removes a key there
too, so write JSON that needs a null as quoted text. Hostler substitutes nothing in `args` or `env`.

Setting one thing in two places is an error. That covers the host, port or model in `args`, a flag in both `args` and
`settings`, and a `unit` key that Hostler must set itself. A `unit` key that can be repeated adds to Hostler's lines.
A variable set through `unit` overrides `env`, and `env` overrides Hostler's defaults and the image's own.

## Limits

A file is refused if it is larger than {yaml_loader.MOST_BYTES >> 20} MiB, is nested more than \
{yaml_loader.MOST_DEPTH} levels deep, or has more than {yaml_loader.MOST_VALUES:,} values once
its aliases are expanded. It must be one YAML document in UTF-8 or UTF-16, indented with spaces, with no tags.

## In an editor

An editor with the YAML language server can complete and check these keys. `hostler init` writes their schema to
`hostler.schema.json`, and names that on the first line of each YAML file. After an upgrade, delete the schema and run
`hostler init .`, which writes only the files that are missing.
"""


def page():
    return "\n".join([_HEAD, *map(_section, _SECTIONS)])


def _title(section):
    if section not in _SECTIONS:
        raise ValueError(f"{section.__name__} has no place on the page. Add it to _SECTIONS in {__name__}.")
    return _SECTIONS[section][0]


def _section(section):
    rows = [(f"`{name}`", _default(field), _meaning(section, name)) for name, field in section.model_fields.items()]
    title, opening = _SECTIONS[section]
    parts = [f"## {title}", opening, table(["Key", "Default", "Meaning"], rows)]
    if issubclass(section, schema.OneOf):
        kinds = [
            f"`{key}`" + (f" (with {', '.join(f'`{each}`' for each in sorted(others))})" if others else "")
            for key, others in section.companions.items()
        ]
        parts.insert(2, "Set exactly one of:\n\n" + "\n".join(f"- {kind}" for kind in kinds))
    return "\n\n".join(parts) + "\n"


def _default(field):
    if field.is_required():
        return "required"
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
