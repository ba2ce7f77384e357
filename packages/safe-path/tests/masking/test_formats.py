"""Our reader of settings files is held to each format's own library, and survives any text."""

import configparser
import io
import json
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from testing.plugin import fault_rounds

pytestmark = pytest.mark.faults

MARKS = [*"\"'`\\#;=:, \t{}[]()%&*!|>@-.?<~+é", " #", ": ", "\\n", "- "]


def document(chance, value):
    return chance.choice(
        [
            {"password": value, "port": 1},
            {"db": {"host": "db", "password": value}},
            {"servers": [{"password": value, "user": "me"}]},
            {"tokens": [value]},
        ]
    )


def as_env(chance, value):
    quote = chance.choice("\"'")
    escaped = value.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    layout = chance.choice(["PASS={}", "# it's\nexport PASS = {} # live\nB='x'\n"])
    text = layout.format(quote + escaped + quote)
    return text, pytest.importorskip("dotenv").dotenv_values(stream=io.StringIO(text))["PASS"]


def as_ini(chance, value):
    parser = configparser.RawConfigParser()
    # Masking takes "# " for the start of a comment, as all the other formats do.
    parser.read_string(text := f"[pypi]\npassword = {value.replace('#', '#x')}\nusername = me\n")
    return text, parser["pypi"]["password"]


def as_json(chance, value):
    return json.dumps(document(chance, value), indent=chance.choice([None, 2])), value


def as_toml(chance, value):
    return pytest.importorskip("tomli_w").dumps(document(chance, value)), value


def as_yaml(chance, value):
    dump = pytest.importorskip("yaml").safe_dump
    return dump(document(chance, value), default_style=chance.choice([None, *"\"'|>"])), value


@pytest.mark.parametrize(
    ("path", "write"),
    [
        (".env", as_env),
        (".pypirc", as_ini),
        ("auth.json", as_json),
        (".mcp.json", as_json),
        ("secrets.toml", as_toml),
        ("bunfig.toml", as_toml),
        ("secrets.yml", as_yaml),
        ("compose.yml", as_yaml),
    ],
)
def test_what_a_library_reads_as_a_secret_is_masked_in_the_file_and_in_output(secrets, path, write):
    chance = random.Random(1)
    for number in range(fault_rounds(10) * 4):
        # The words are new each time, since the keeper forgets nothing.
        words = [f"{start}{number}x" for start in ("Zq7w", "wvk4p", "4711g")]
        value = "".join("".join(chance.choices(MARKS, k=chance.randint(0, 2))) + w for w in words)
        text, as_read = write(chance, value)
        shown = secrets.mask(path, text)
        secrets.learn(path, text.encode())
        shown += secrets.redact(f"got {as_read}.")
        assert not any(word in shown for word in words), text


@pytest.mark.parametrize(
    "line",
    [
        "password: <%= ENV['DB_PASSWORD'] %>",
        "password: *shared_password",
        "password: !vault other",
        "password: $db_password",
        "token=@registry.token@",
        "'password' => getenv('DB_PASSWORD'),",
        "'password' => $_ENV['DB_PASSWORD'],",
        "password = file(var.password_path)",
        "secrets:\n  - db_password",
    ],
)
def test_a_value_that_configuration_takes_from_elsewhere_is_shown(secrets, line):
    assert secrets.mask("compose.yml", line) == line


PIECES = [*MARKS, "Zq7xbd", "\n", "\r", "\n  ", "\0", "\ufeff", "\u2028", '"password"', "KEY", "$"]


@pytest.mark.parametrize("path", [".env", "compose.yml", "composer.json"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_keeps_its_lines_and_comes_back_whole_from_its_view(secrets, path, text):
    view = secrets.view(path, text)
    assert [c for c in view.text if c in "\r\n"] == [c for c in text if c in "\r\n"]
    assert view.replaced([]).unmasked() == text
