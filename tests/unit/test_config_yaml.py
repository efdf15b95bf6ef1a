import codecs

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hostler.config import yaml_loader
from hostler.config.yaml_writer import flow
from unit_support import complaints, config, service_yaml

CLEAN = service_yaml(env="{A: Köln}", smoke="\n      prompt: |\n        one\n        two")
TYPED = ["off", "no", "yes", "1.10", "010", "1234e56", "0x1F", "1_000", "12:30", "2026-01-02", ".inf", "True", "NULL"]
ALIASES = "x-0: &a0 [a]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 10))


@pytest.mark.parametrize("text", TYPED)
def test_scalars_keep_their_text(tmp_path, text):
    service = config(tmp_path, service_yaml(args=f"{{x: {text} }}", env=f"{{NO: {text} }}")).services["chat"]
    assert (service.args, service.env) == ({"-x": text}, {"NO": text})


def test_only_unquoted_true_and_false_are_booleans_and_only_in_args(tmp_path):
    text = service_yaml(args="{a: true, b: false, c: 'true', d: 'null'}", env="{A: true, B: false}")
    service = config(tmp_path, text).services["chat"]
    assert service.args == {"-a": True, "-b": False, "-c": "true", "-d": "null"}
    assert service.env == {"A": "true", "B": "false"}


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("port", "'08000'", 8000),
        ("load_timeout", "1h 30m", 5400),
        ("listen", "localhost", "127.0.0.1"),
        ("listen", "'[::1]'", "::1"),
        ("gpus", "0", ["0"]),
        ("gpus", "1, 0", ["1", "0"]),
        ("gpus", "[]", "none"),
        ("replaces", "old.container", ["old.service"]),
    ],
)
def test_values_are_read_as_people_type_them(tmp_path, key, text, expected):
    assert getattr(config(tmp_path, service_yaml(**{key: text})).services["chat"], key) == expected


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
    ],
)
def test_encodings_and_line_ends_read_like_a_clean_file(tmp_path, mark, encoding, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode(encoding)

    service = config(tmp_path, saved(CLEAN)).services["chat"]
    assert (service.env, service.smoke.prompt) == ({"A": "Köln"}, "one\ntwo\n")
    assert complaints(tmp_path, saved(CLEAN + "    port: x\n"))[0].startswith("group_data/all.yaml:11: ")


def test_anchors_and_merge_keys(tmp_path):
    text = "x-env: &env {A: 1, B: 2}\n" + service_yaml(env="{B: 3, <<: *env}")
    assert config(tmp_path, text).services["chat"].env == {"A": "1", "B": "3"}


UNREADABLE = [
    ("a:\n\tb: 1", 2, "Indent with spaces, not tabs."),
    ("a: 1\n--flag\n\nb: 1", 2, "A flag with no value is `name: true`."),
    ("a: 1\nb: [c, d\n\ne: 1\nf: 1", 2, "Close the bracket"),
    ('a: 1\nb: "c\n\ne: 1', 2, "Close the quote"),
    ("a:\n  b:1\n  c: 1", 2, "a space after the colon"),
    ("a: b: c", 1, "quote a value that contains ': '"),
    ('a: 1\nb: "C:\\models"', 2, "use single quotes"),
    ("a: 1\nb\xa0: 1", 2, "no-break space"),
    ("a:\xa01\nb: 1", 1, "has a no-break space"),
    ("```yaml\na: 1\n```", 1, "Remove the code fence"),
    ("a: 1\nb: \x07", 2, "control character"),
    ("a: 1\nb: Köln".encode("cp1252"), 2, "Save the file as UTF-8."),
    ("a: 1\n---\nb: 2", 3, "second YAML document"),
    ("a: *b", 1, "a: starts with `*`, and names no anchor"),
    ("a: &a [*a]", 1, "names no anchor"),
    ("a: !vault x", 1, "tags are not supported"),
    ("a: {{ b }}", 1, "Quote a value that starts with `{`"),
    ("- a", 1, "must be a mapping"),
    ("a: " + "[" * 5000 + "]" * 5000, 1, "Flatten it."),
    ("a: " + "[" * 32 + "]" * 32, 1, "more than 32 levels"),
    (ALIASES, 6, "more than 100,000 values"),
    ("#" * (2**20 + 1), None, "larger than 1 MiB"),
]


@pytest.mark.parametrize(("text", "line", "message"), UNREADABLE, ids=[each[2] for each in UNREADABLE])
def test_an_unreadable_file_gives_one_message(tmp_path, text, line, message):
    [complaint] = complaints(tmp_path, text, "services: {chat: {port: 1}}")
    assert complaint.startswith(f"group_data/all.yaml:{line}: " if line else "group_data/all.yaml: ")
    assert message in complaint


TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=8) | st.sampled_from([*TYPED, "true", "~", "-"])


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.dictionaries(TEXT, TEXT | st.booleans() | st.lists(TEXT, max_size=2), max_size=3))
@example({"a": "\N{GRINNING FACE}\n\x85\u2028\ufeff"})
def test_what_show_prints_reads_back_the_same(value):
    assert yaml_loader.load_text(flow(value), "shown").data == value
