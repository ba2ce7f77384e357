"""Output keeps the failure, drops the noise, and shows no secret."""

import json
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcall_command_executor import (
    MASK,
    Command,
    Executor,
    Redactor,
    SandboxPolicy,
    is_secret_key,
    shorten,
)
from toolcall_command_executor._capture import _WINDOW
from toolcall_command_executor._text import clean

SECRET = "Zq7xW2pLk9vB4nRt"


@pytest.fixture
def show(plain, project):
    """Return what the executor makes of a program that prints these bytes."""

    def show(data, **options):
        (project / "out").write_bytes(data.encode() if isinstance(data, str) else data)
        return plain.run(Command(["cat", "out"], **options)).stdout

    return show


def omitted(text):
    return int(re.search(r"([\d,]+) bytes omitted", text)[1].replace(",", ""))


@pytest.mark.parametrize("lines", [10_000, 100_000, 400_000])
def test_the_head_and_the_error_are_kept_and_the_rest_is_counted(show, lines):
    text = "".join(f"line {n} é\n" for n in range(lines)) + "Error: unfamiliar\n"
    shown = show(text, max_output=2000)
    head, tail = re.split(r"\[\.\.\. .* \.\.\.\]\n", shown)
    assert 1800 < len(shown) <= 2000
    assert head.startswith("line 0 é\n")
    assert tail.startswith("line ")
    assert text.startswith(head)
    assert text.endswith(tail)
    assert omitted(shown) == len(text.encode()) - len((head + tail).encode())


def test_output_that_fits_is_whole(plain):
    outcome = plain.run(Command(["printf", "12345"], max_output=5))
    assert (outcome.stdout, outcome.truncated) == ("12345", False)
    assert plain.run(Command(["printf", "123456"], max_output=5)).truncated


def test_an_error_at_the_end_of_one_huge_line_is_kept(show):
    assert show("x" * 3_000_000 + " failed\n").endswith("x failed\n")


@pytest.mark.parametrize("frames", [1000, 100_000])
def test_only_the_last_progress_frame_is_kept(show, frames):
    shown = show("".join(f"\r\x1b[32m{n} done\x1b[0m\x1b[K" for n in range(frames + 1)) + "\n")
    assert [line for line in shown.split("\n") if "done" in line] == [f"{frames} done"]


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"a\r\nb\r\n", "a\nb\n"),
        (b"1/2\x1b[1G\x1b[2K2/2\n", "2/2\n"),
        (b"50%\b\b\b99%", "99%"),
        (b"\x1b]8;;https://x.test\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07ok", "link ok"),
        (b"\x1b(B\x1b[?25lbox  \n\tnext\0\x07", "box  \n\tnext"),
        (b"caf\xe9 \xe6\x97\xa5", "caf\ufffd 日"),
        (b"\x1b]unclosed\nError: kept", "unclosed\nError: kept"),
    ],
)
def test_terminal_codes(data, text):
    assert clean(data) == text


FRAGMENTS = [b"\x1b", b"[", b"]", b"1", b"m", b"G", b"\r", b"\n", b"\b", b"\x07", b"\xe2", b"a"]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=3)).map(b"".join))
def test_any_bytes_become_plain_text(data):
    text = clean(data)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f]", text)
    assert clean(text.encode()) == text


@given(st.text("ab\né", max_size=600), st.integers(80, 400))
def test_shortening_keeps_to_the_limit(text, limit):
    short = shorten(text, limit)
    assert len(short) <= limit
    assert short == text or (len(text) > limit and omitted(short) > 0)


@pytest.mark.parametrize(
    "unit", ["\x1b]", "\x1b[1", "://a:", "a=", 'a="', "A", " ", "a\b", "login "]
)
def test_hostile_text_is_handled_in_one_pass(unit):
    """A pattern that backtracks would take hours on a megabyte."""
    text = unit * (1_000_000 // len(unit))
    assert len(Redactor([SECRET]).redact(clean(text.encode()))) <= len(text)


def test_compacting_comes_after_masking_and_before_the_cut(show):
    text = "noise\n" * 1000 + f"kept {SECRET}\n" + "noise\n" * 1000
    options = {
        "secrets": [SECRET],
        "max_output": 100,
        "compact": lambda t: t.replace("noise\n", ""),
    }
    assert show(text, **options) == f"kept {MASK}\n"


def test_raw_stdout_is_untouched_and_stderr_is_not(plain, project):
    script = f"printf '{SECRET}\\r\\n'; pwd -P; echo {SECRET} >&2"
    outcome = plain.run(Command(["sh", "-c", script], raw_stdout=True, secrets=[SECRET]))
    assert outcome.stdout == f"{SECRET}\r\n{project.resolve()}\n"
    assert (outcome.stderr, outcome.truncated) == (f"{MASK}\n", False)


def test_raw_stdout_is_complete_up_to_the_limit(plain, project, show):
    text = json.dumps(list(range(200_000)))
    assert show(text, raw_stdout=True, max_output=len(text)) == text
    assert plain.run(Command(["cat", "out"], raw_stdout=True, max_output=len(text) - 1)).truncated


def test_both_spellings_of_the_root_are_masked(project, tmp_path):
    (link := tmp_path / "link").symlink_to(project)
    words = [f"{link}/a.js", f"file://{project}/b.js", f"{project}.", f"{project}2", f"/x{project}"]
    policy, command = SandboxPolicy(confine=False), Command(["echo", *words])
    masked = Executor(link, policy).run(command).stdout.split()
    assert masked == ["./a.js", "./b.js", "..", *words[3:]]
    assert Executor(link, policy, mask_root=False).run(command).stdout.split() == words


@pytest.mark.parametrize("offset", [1, 8, 15])
def test_a_secret_that_a_cut_splits_leaves_no_part(show, offset):
    """`compact` removes the filler, which lays bare both edges of what the capture dropped."""
    text = "." * (_WINDOW - offset) + SECRET + "." * 1000 + SECRET + "." * (_WINDOW - offset)
    shown = show(text, secrets=[SECRET], compact=lambda text: text.replace(".", ""))
    assert re.fullmatch(r"\n\[.*\]\n", shown)


def test_a_secret_at_the_limit_leaves_no_part(show):
    shown = show(f"{SECRET} " * 100, secrets=[SECRET], max_output=205)
    assert not set(re.sub(r"\[.*\]", "", shown)) & set(SECRET)


def test_a_secret_in_two_writes_is_masked_in_reads_and_progress(plain, project):
    script = (
        f"printf 'key {SECRET[:8]}'; until [ -e go ]; do sleep 0.02; done;"
        f"printf '\\033[1m{SECRET[8:]} at db://u:hunt'; until [ -e on ]; do sleep 0.02; done;"
        "echo er2@db"
    )
    process = plain.start(Command(["sh", "-c", script], secrets=[SECRET]))
    assert process.wait_for("key")
    assert process.read().stdout == "key "
    assert not process.wait_for(SECRET[:4], timeout=0.05)
    (project / "go").touch()
    assert process.wait_for("at db")
    lines = []
    process.wait(progress=lambda line: (lines.append(line), (project / "on").touch()))
    assert lines[0] == f"key {MASK} at db://u:"
    assert process.read().stdout == f"key {MASK} at db://u:{MASK}@db\n"


def test_progress_is_throttled(plain):
    lines, began = [], time.monotonic()
    plain.run(Command(["yes", "building"], timeout=1), progress=lines.append)
    assert 1 <= len(lines) <= 4 * (time.monotonic() - began) + 1
    assert all("building".startswith(line) for line in lines)


def test_unread_output_of_a_job_is_bounded(plain):
    process = plain.start(Command(["sh", "-c", "yes | head -n 2000000; echo end"], max_output=500))
    process.wait()
    text = process.read().stdout
    assert len(text) <= 500
    assert text.endswith("y\nend\n")
    assert omitted(text) > 3_999_000


@pytest.mark.parametrize(
    "content",
    [
        "API_TOKEN={}\n",
        "\ufeffAPI_TOKEN={}\r\nA=1\r\n",
        "A=1\rAPI_TOKEN={}\r",
        'export api_token = "{}" # live\n',
        "API_TOKEN='{}'",
        "API_TOKEN=`{}`",
        "API_TOKEN={} # live",
        "API_TOKEN={}#live",
        "API_TOKEN:\t{}",
        "\u00a0API_TOKEN\u00a0=\u00a0{}\u00a0",
        'NAME="unclosed\nAPI_TOKEN={}\nB="x"',
        "# API_TOKEN={}",
        "DATABASE_URL=postgres://app:{}@db/shop",
        'PRIVATE_KEY="first-line\n{}\nlast-line"',
        'PRIVATE_KEY="first-line\\n{}\\nlast-line"',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_secret_is_found_however_the_env_file_is_written(plain, project, content, encoding):
    if encoding == "utf-16" and "\u00a0" in content:
        content = content.replace("\u00a0", " ")
    (project / ".env").write_bytes(content.format(SECRET).encode(encoding))
    assert plain.redactor().redact(f"got {SECRET}.") == f"got {MASK}."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("apps/web/.env.local", "STRIPE=sk_live_{}"),
        (".env", "SLACK_WEBHOOK_URL=https://hooks.example/services/T0/{}abcdefgh"),
        (".npmrc", "//localhost:4873/:_authToken={}"),
        ("auth.json", '{{"n":1,"github-oauth":{{"github.com":"{}"}}}}'),
        ("auth.json", '{{"http-basic":{{"x.test":{{"username":"me","password":"{}"}}}}}}'),
        (".netrc", "machine x.test login me password {}"),
        (".pgpass", "db:5432:*:app:{}"),
        ("id_rsa", "-----BEGIN PRIVATE KEY-----\nAAAAAAAA{}\n-----END PRIVATE KEY-----\n"),
    ],
)
def test_other_secret_files_are_masked(plain, project, name, content):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text(content.format(SECRET))
    shown = plain.run(Command(["cat", name])).stdout
    assert MASK in shown
    assert SECRET not in shown


def test_ordinary_values_are_not_shredded(project, show):
    (project / ".env").write_text(
        "DEBUG=true\nPORT=3000\nNODE_ENV=production\nDB_PASSWORD=password\nREDIS_PASSWORD=null\n"
        "TOKEN_TTL=86400000\nAUTH_DRIVER=sanctum\nCACHE_KEY=products\nKEY_PATH=config/keys\n"
        "PG_DATABASE=shopdb\nPG_PASSWORD=shopdb\nAPP_URL=http://localhost:3000\nEMPTY_TOKEN=\n"
        "MAIL_PASSWORD=${OTHER}\n"
    )
    (project / ".env.example").write_text("API_TOKEN=put-it-in-this-place\n")
    text = (
        "true 3000 production password null 86400000 sanctum products config/keys shopdb "
        "http://localhost:3000/@vite ${OTHER} put-it-in-this-place git@host:a/b.git\n"
    )
    assert show(text) == text
    beside = 'DB_PASSWORD={0} "DB_PASSWORD": "{0}" mysql://sail:{0}@db [DB_PASSWORD] => {0}'
    assert show(beside.format("password")) == beside.format(MASK)


def test_a_secret_that_the_run_writes_or_deletes_is_masked(plain, project):
    (project / ".env").write_text(f"OLD_KEY={SECRET}\n")
    outcome = plain.run(Command(["sh", "-c", "cat .env; echo APP_KEY=n3w-s3cret | tee .env"]))
    assert outcome.stdout == f"OLD_KEY={MASK}\nAPP_KEY={MASK}\n"


def test_more_files_and_variables_can_be_named(plain, project):
    (project / "stage.conf").write_text(f"TOKEN={SECRET}\n")
    text = f"{SECRET} hunter2 3000"
    assert plain.redactor().redact(text) == text
    more = {"env_files": ["stage.conf", "absent"], "variables": {"PASS": "hunter2", "PORT": "3000"}}
    assert plain.redactor(**more).redact(text) == f"{MASK} {MASK} 3000"


def test_escaped_and_overlapping_secrets_are_masked_whole():
    redactor = Redactor(['p"a/s$ é', "abcdef", "defghi", ""])
    spellings = [
        'p"a/s$ é',
        r"p\"a\/s$ \u00e9",
        'p"a/s$$ é',
        "p%22a%2Fs%24%20%C3%A9",
        "abcdefghi",
        'p"a/s$ e\u0301',
    ]
    assert {redactor.redact(text) for text in spellings} == {MASK}
    assert redactor.redact("redis://:p@ss@db:6379/0") == f"redis://:{MASK}@db:6379/0"


def test_secret_keys_go_by_words():
    secret = "DB_PASS apiKey _authToken PGPASSWORD SECRET_KEY_BASE COMPOSER_AUTH API_KEY_2"
    ordinary = "BYPASS_CACHE KEYBOARD AUTHOR PWD TOKEN_URL PASSWORD_MIN_LENGTH AUTH_REALM PORT"
    assert all(map(is_secret_key, secret.split()))
    assert not any(map(is_secret_key, ordinary.split()))
