"""Secrets are found in any text, in the spellings that libraries print, and nothing else is."""

import base64
import json
import os
import random
import string
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcall_safe_path import PathPolicy, Root, Workspace
from toolcall_safe_path.masking import MASK, Redactor

SECRET = "Zq7xW2pLk9vB4nRt"
AWKWARD = "p4ss/w'o\"r\\d $&<é>+~!x"


def made_up(length, alphabet=string.ascii_letters + string.digits):
    """Tokens are put together here, so that no scanner takes this file for a leak."""
    return "".join(random.Random(length).choices(alphabet, k=length))


TOKEN = "ghp_" + made_up(36)
KEY_LINES = base64.encodebytes(random.Random(1).randbytes(188)).decode().split()
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize(
    ("path", "template"),
    [
        (".mcp.json", '{"mcpServers": {"db": {"command": "npx", "env": {"API_KEY": "@"}}}}'),
        (".mcp.json", '{"mcpServers": {"db": {"args": ["-y", "db", "--api-key", "@"]}}}'),
        (".mcp.json", '{"mcpServers": {"db": {"args": ["run", "-e", "TOKEN=@", "db"]}}}'),
        (".cursor/mcp.json", '{"a": {"headers": {"X-Api-Key": "@"}}}'),
        (".vscode/mcp.json", '// Ours\n{"a": {"url": "https://mcp.test/sse?token=@&v=2"}}'),
        (".mcp.json.blocked-1a2b3c4d", '{"env": {"API_KEY": "@"}}'),
        (".claude/settings.local.json", '{"env": {"ANTHROPIC_AUTH_TOKEN": "@"}}'),
        (".codex/config.toml", '[mcp_servers.db]\nenv = { "DB_PASSWORD" = "@", PORT = "1" }\n'),
        (".yarnrc.yml", "nodeLinker: pnp\nnpmScopes:\n  acme:\n    npmAuthToken: @\n"),
        ("wp-config.php", "<?php\ndefine( 'DB_PASSWORD', '@' );\ndefine('DB_HOST', 'db');\n"),
        ("composer.json", '{"require": {"a/jwt": "^4.10.1"}, "config": {"bearer": {"r": "@"}}}'),
        ("composer.json", '{"config": {"http-basic": {"r": {"username": "u", "password": "@"}}}}'),
        ("prod.tfvars", 'db_password = "@"\n'),
        ("appsettings.json", '{"ConnectionStrings": {"Main": "Server=db;Password=@;"}}'),
        ("compose.yaml", "services:\n  r:\n    command: redis-server --requirepass @\n"),
        ("compose.yaml", 'services:\n  r:\n    command: ["redis-server", "--requirepass", "@"]\n'),
        ("compose.yaml", "services:\n  r:\n    command:\n      - --requirepass\n      - @\n"),
        ("compose.yaml", "services:\n  r:\n    environment:\n      - DB_PASS=${DB_PASS:-@}\n"),
        ("compose.yaml", "services:\n  r:\n    healthcheck:\n      test: mysqladmin ping -p@\n"),
    ],
)
def test_a_token_in_configuration_is_masked_there_and_in_output(secrets, put, path, template):
    text = template.replace("@", SECRET)
    assert secrets.mask(path, text) == template.replace("@", MASK)
    assert secrets.kind(path) == "ordinary"
    put(path, text)
    assert secrets.redact(f"got {SECRET}.") == f"got {MASK}."


def test_configuration_without_secrets_is_left_alone(secrets, put):
    text = (
        "services:\n  db:\n    image: postgres:17@sha256:" + made_up(64, "0123456789abcdef") + "\n"
        "    secrets: [db-password, other-secret]\n    environment:\n"
        "      POSTGRES_PASSWORD: ${DB_PASSWORD:?set it}\n      ADMIN_PASSWORD: example\n"
        "      POSTGRES_PASSWORD_FILE: /run/secrets/db-password\n      SSL_KEY: ./certs/dev.key\n"
        "  web:\n    secrets:\n      - db-password\nsecrets:\n  db-password:\n    file: pw.txt\n"
    )
    put("compose.yaml", text)
    assert secrets.mask("compose.yaml", text) == secrets.redact(text) == text


PRINTERS = {
    "php": [
        "-r",
        '$v = getenv("V"); var_export([$v]); var_dump($v); print_r([$v]);'
        'echo json_encode($v), json_encode($v, JSON_UNESCAPED_UNICODE), " ", urlencode($v), " ",'
        'rawurlencode($v), " ", htmlspecialchars($v), " ", serialize($v), escapeshellarg($v),'
        "addslashes($v), json_encode(json_encode($v));",
    ],
    "node": [
        "-e",
        "const v = process.env.V, u = new URL('db://u@h'); u.password = v;"
        "console.log({v}, JSON.stringify(v), encodeURIComponent(v), encodeURI(v), u.password,"
        "new URLSearchParams({v}).toString(), JSON.stringify(JSON.stringify({v})))",
    ],
    "bash": ["-c", 'export -p | grep " V="; echo "${V@Q}"; printf "%q\\n" "$V"'],
}


@pytest.mark.parametrize("program", [pytest.param(p, marks=pytest.mark.needs(p)) for p in PRINTERS])
@pytest.mark.parametrize("value", [AWKWARD, "p4ss'w/rd#1", 'p4ss"w\\rd*1'])
def test_a_known_value_is_masked_as_real_programs_print_it(program, value):
    env = {"PATH": os.environ["PATH"], "V": value, "LC_ALL": "C.UTF-8"}
    printed = subprocess.run([program, *PRINTERS[program]], env=env, capture_output=True, text=True)
    assert printed.stdout.count("p4ss") > 1
    assert "p4ss" not in Redactor([value]).redact(printed.stdout)


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_known_value_is_masked_inside_base64(user):
    encoded = base64.b64encode(f"{user}:{SECRET}".encode()).decode()
    assert len(Redactor([SECRET]).redact(encoded).replace(MASK, "")) <= 9


def test_a_value_in_laravels_config_cache_is_masked(secrets, put):
    put(
        ".env", f'APP_KEY=base64:{SECRET}{SECRET}=\nDB_PASSWORD="it\'s-5ecret"\nMAIL_PASS=grafana\n'
    )
    cache = "<?php return array ('key' => '{}', 'password' => '{}', 'password' => '{}');"
    real = cache.format(f"base64:{SECRET}{SECRET}=", "it\\'s-5ecret", "grafana")
    assert secrets.mask("bootstrap/cache/config.php", real) == cache.format(MASK, MASK, MASK)


@pytest.mark.parametrize(
    "token",
    [
        TOKEN,
        "github_pat_" + made_up(22) + "_" + made_up(59),
        "glpat-" + made_up(20),
        "npm_" + made_up(36),
        "sk_live_" + made_up(24),
        "sk-ant-api03-" + made_up(93) + "AA",
        "sk-" + made_up(48),
        "xoxb-" + made_up(12, string.digits) + "-" + made_up(24),
        "AKIA" + made_up(16, string.ascii_uppercase),
        "AIza" + made_up(35),
        "SG." + made_up(22) + "." + made_up(43),
    ],
)
def test_an_issued_token_is_masked_in_any_file(secrets, token):
    for around in ['const a = "{}";', "{}", "x={}&y", "line\\n{}\\n", "t%3D{}"]:
        assert secrets.mask("src/a.js", around.format(token)) == around.format(MASK)


@pytest.mark.parametrize(
    "template",
    [
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.{}",
        "curl -H 'Authorization: Bearer {}'",
        "https://hooks.slack.com/services/T0001/B0001/{}",
        "aws_secret_access_key = {}",
        "exec redis-server --requirepass {} --port 1",
        "postgres://app:{}@db/shop",
    ],
)
def test_a_secret_that_its_surroundings_announce_is_masked(secrets, template):
    assert secrets.mask("notes.md", template.format(made_up(40))) == template.format(MASK)


@pytest.mark.parametrize(
    "layout",
    [
        lambda lines: "\n".join(lines),
        lambda lines: "\r\n".join(f"    {line}" for line in lines),
        lambda lines: json.dumps({"key": "\n".join(lines)}).replace("/", "\\/"),
        lambda lines: " +\n".join(f'"{line}\\n"' for line in lines),
        lambda lines: "\n".join(f"web-1  | 12:00:01 {line}" for line in lines),
        lambda lines: " ".join(lines),
        lambda lines: "\n".join(lines[:-1]),
        lambda lines: "\n".join([lines[0], "Proc-Type: 4,ENCRYPTED", "", *lines[1:]]),
    ],
)
def test_a_private_key_is_masked_however_it_is_laid_out(secrets, layout):
    shown = secrets.mask("src/a.js", layout([BEGIN, *KEY_LINES, END]))
    assert shown == layout([BEGIN, *[MASK] * len(KEY_LINES), END])


@pytest.mark.parametrize(
    "text",
    [
        f'if (pem.startsWith("{BEGIN}")) {{ parseTheKeyInItsOldFormat(pem, "{END}") }}',
        "\n".join(["-----BEGIN CERTIFICATE-----", *KEY_LINES, "-----END CERTIFICATE-----"]),
        f'"integrity": "sha512-{made_up(30)}/AKIA{made_up(16, string.ascii_uppercase)}+x=="',
        "task-" + made_up(40) + " sk-fading-circle npm_config_registry npm_package_version",
        "AKIAIOSFODNN7EXAMPLE sk_test_" + "x" * 24,
        "postgres://user:password@localhost redis://:${PASS}@r db://%s:%s@h a://u:{pw}@h",
        "Pass --password followed by --token authentication, or --password=$PASS_2024.",
        "Authorization: Bearer ${token} Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
        "login(password=password, secret=secret); env('VIEW_STYLE_OF_BOOKS', 'grid')",
    ],
)
def test_ordinary_text_is_left_alone(secrets, put, text):
    put(".env", "DB_PASSWORD=password\nJWT_SECRET=secret\nVIEW_STYLE_OF_BOOKS=grid\n")
    assert secrets.mask("src/a.js", text) == text


def test_a_value_that_is_an_ordinary_word_is_masked_only_beside_its_key(secrets, put):
    put(".env", "STORAGE_KEY=settings\nGF_ADMIN_PASSWORD=grafana\nADMIN_PASSWORD=prometheus\n")
    put("compose.yaml", "services:\n  prometheus:\n    image: prom/prometheus\n")
    text = "src/settings/index.ts shop-grafana-1 started, and prometheus too"
    assert secrets.redact(text) == secrets.mask("a.md", text) == text
    beside = 'STORAGE_KEY={} "GF_ADMIN_PASSWORD": "{}" http://admin:{}@x password: {}'
    real = beside.format("settings", "grafana", "grafana", "prometheus")
    assert secrets.redact(real) == secrets.mask("a.log", real) == beside.format(*[MASK] * 4)


@pytest.mark.parametrize(
    "line", ["JWT_SECRET=jwt_secret", "API_TOKEN=accessToken", "COOKIE_SECRET=cookie-secret"]
)
def test_a_stand_in_that_reads_like_its_key_leaves_source_code_alone(secrets, put, line):
    put(".env", line)
    key, _, value = line.partition("=")
    source = f"sign(get_{value}(), secret={value})"
    assert secrets.mask("a.py", source) == source
    assert secrets.redact(line) == secrets.mask(".env", line) == f"{key}={MASK}"


def test_a_long_word_that_names_nothing_in_the_project_is_masked_everywhere(secrets, put):
    put(".env", "ADMIN_PASSWORD=swordfishes\n")
    assert secrets.redact("tried swordfishes") == f"tried {MASK}"


def test_output_hides_what_the_masked_view_hides(secrets, put):
    text = "APP_ENV=local\nFLAVOUR=vanilla\nDB_PASSWORD=root\nOTHER=Summer2024!\n"
    put(".env", text)
    assert secrets.redact(text) == secrets.mask(".env", text)
    assert secrets.redact("vanilla Summer2024!") == f"vanilla {MASK}"


def test_a_value_that_a_program_cut_short_is_masked_beside_its_key(secrets, put):
    put(".env", f"API_KEY={SECRET}\n")
    text = "API_KEY={0}\nAPI_KEY: '{0}...'"
    assert secrets.redact(text.format(SECRET[:9])) == text.format(MASK)
    assert secrets.redact(text.format("Zq7x-other")) == text.format("Zq7x-other")


def test_a_password_past_the_first_megabytes_of_a_state_file_is_known(secrets, put):
    filler = [{"id": f"i-{number:08x}a1b2c3d4"} for number in range(70_000)]
    put("terraform.tfstate", json.dumps([*filler, {"password": AWKWARD}], indent=2))
    assert secrets.redact(f"{AWKWARD} {filler[7]['id']}") == f"{MASK} {filler[7]['id']}"


def test_a_folder_that_could_be_a_route_is_not_rewritten():
    assert Redactor(paths=["/app"]).redact("GET /app/settings") == "GET /app/settings"
    assert Redactor(paths=["/srv/app"]).redact("at /srv/app/a.js") == "at ./a.js"


def test_a_containers_variables_and_command_are_learned(secrets):
    commands = [["redis-server", "--requirepass", "correct horse"], ["sh", "-c", "mysql -pTr0ub4d"]]
    secrets.learn_variables({"API_KEY": SECRET, "MODE": "fast-lane"}, commands)
    text = f"{SECRET}, correct horse, Tr0ub4d, fast-lane"
    assert secrets.mask("a.log", text) == f"{MASK}, {MASK}, {MASK}, fast-lane"


def test_the_keeper_follows_changes_and_forgets_nothing(secrets, put, project):
    redactor = secrets.redactor()
    put(".env", "TOKEN=first-0001\n")
    secrets.refresh()
    put(".env", "TOKEN=later-0002\n")
    put("config/local", "TOKEN=third-0003\n")
    (project / ".env.local").symlink_to("config/local")
    secrets.refresh()
    put("config/local", "TOKEN=final-0004\n")
    secrets.refresh()
    assert redactor.redact("first-0001 later-0002 third-0003 final-0004").split() == [MASK] * 4


def test_a_repositorys_settings_give_their_token_but_no_branch(secrets, git):
    git("init")
    git("config", "remote.origin.url", f"https://{SECRET}@git.test/a.git")
    git("config", "branch.x.merge", branch := f"refs/heads/{made_up(24)}")
    assert secrets.redact(f"{SECRET} {branch}") == f"{MASK} {branch}"


def test_the_operator_can_lift_masking_for_a_path(project, put):
    put("fixtures/.env", f"API_KEY={SECRET}\n")
    with Workspace(Root(project, PathPolicy(allow_secret_paths=["fixtures"]))) as workspace:
        assert workspace.secrets.mask("fixtures/a.js", TOKEN) == TOKEN
        assert workspace.secrets.mask("a.js", f"{TOKEN} {SECRET}") == f"{MASK} {SECRET}"


PIECES = [SECRET, TOKEN, "\n".join([BEGIN, *KEY_LINES, END]), "\n", " ", "db://u:pw@h", "é "]


@given(st.lists(st.sampled_from(PIECES), max_size=8), st.integers(1, 200))
def test_a_stream_masks_as_the_whole_text_is_masked(pieces, size):
    text, redactor = "".join(pieces), Redactor([SECRET])
    stream = redactor.stream()
    fed = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join([*fed, stream.finish()]) == redactor.redact(text)


def test_one_huge_line_is_masked_in_bounded_pieces(secrets, put):
    put(".env", f"TOKEN={SECRET}\n")
    text = f"{SECRET} {TOKEN} " * 40_000
    chunks = list(
        secrets.mask_chunks("a.log", (text[n : n + 9973] for n in range(0, len(text), 9973)))
    )
    assert "".join(chunks) == secrets.mask("a.log", text) == f"{MASK} " * 80_000
    assert max(map(len, chunks)) < 100_000


def test_an_unfinished_line_keeps_back_only_what_may_become_a_secret():
    redactor = Redactor([SECRET])
    for start in (SECRET[:9], TOKEN[:12]):
        assert redactor.settled(f"got {start}") == "got "
    for line in ("ready Z", f"got {SECRET}", "on http://localhost:3000"):
        assert redactor.settled(line) == line


@pytest.mark.parametrize(
    "unit",
    ["a=", 'a="', "a='\\", "A", " ", "# ", "a: \n ", "- ", "[", '{"a":', "://a:", "a1", "${", "a.",
     "login ", "mysql ", "x@", "--token ", f"{BEGIN} ", "a/", '"', "# key a", '"""', "a:", "a=b "],
)  # fmt: skip
@pytest.mark.parametrize("start", ["", "DB_HOST=", "# "])
def test_hostile_settings_are_handled_in_linear_time(secrets, start, unit):
    """A pattern that backtracks would take many minutes, and the test's time limit would end it."""
    text = start + unit * (60_000 // len(unit))
    secrets.learn(".env", text.encode())
    assert secrets.mask(".env", text).count("\n") == text.count("\n")
