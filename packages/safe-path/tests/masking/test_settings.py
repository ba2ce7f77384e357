"""A settings file is read and changed through a view that never gives a hidden value away."""

import codecs
import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from toolcall_safe_path import PathPolicy, Root, SecretPathError, Workspace
from toolcall_safe_path.masking import MASK, MaskError

SECRET = "Zq7xW2pLk9vB4nRt"
ENV = f"DB_HOST=db\nDB_PASSWORD=hunter2\nURL=postgres://app:{SECRET}@db/shop\nAPI_KEY=other-k3y\n"


def edit(secrets, text, old, new, path=".env"):
    """Replace each `old` in the masked text, where M stands for the mask."""
    old, new = (re.sub(r"\bM\b", MASK, part) for part in (old, new))
    view = secrets.view(path, text)
    assert old in view.text
    found = re.finditer(re.escape(old), view.text)
    return view.replaced((*match.span(), new) for match in found).unmasked()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env", 'APP_NAME="Café Zoë"\nAPP_ENV=local\nDEBUG=true\nPORT=3000 # the default\n'),
        (".env", 'APP_NAME="Cafe\u0301 ✅ № 11"\n'),
        (".env", "DB_HOST=db.c9akciq32.us-east-1.rds.amazonaws.com\nDB_CHARSET=utf8mb4\n"),
        (".env", "APP_URL=http://localhost:3000/@vite\nMAIL_FROM=a@b.test\nMAX_TOKENS=4096\n"),
        (".env", 'API_KEY=\nREDIS_PASSWORD=null\nPASS="${OTHER}"\nSSL_KEY=./certs/dev.key\n'),
        (".env", "# Generate the key: see https://example.com/docs/keys\n# DB_HOST=127.0.0.1\n"),
        (".env", "\ufeffexport NODE_ENV = production\r\nS3_EC2_K8S_ROLE_V2_NAME=web\r\n"),
        (".npmrc", "registry=https://r.test/\n@acme:registry=https://n.test\nsave-prefix=^\n"),
        (".npmrc", "//r.test/:_authToken=${NPM_TOKEN}\npublic-hoist-pattern[]=*eslint*\n; note\n"),
        (".npmrc", "access=restricted\ninit-license=MIT\nlink-workspace-packages=deep\n"),
        (".env", 'DATABASE_URL="file:./dev.db"\nPYTHONPATH=src\nAPI_KEY= # from the dashboard\n'),
        (".env", "API_KEY=\n  DEBUG=true\n  DB_HOST=db\n"),
        ("secrets.toml", '[[servers]]\nhosts = [\n  "web",\n  "db",\n]\n'),
        (".envrc", "use flake\nlayout python\ndotenv_if_exists .env.local\n"),
    ],
)
def test_what_is_plainly_harmless_is_shown(secrets, path, text):
    assert secrets.mask(path, text) == text


@pytest.mark.parametrize("value", [SECRET, "hunter2", "Tr0ub4dor!3"])
@pytest.mark.parametrize(
    ("path", "template"),
    [
        (".env", "DB_PASSWORD=§\nDB_HOST=db"),
        (".env", "export token = '§' # live\r\n"),
        (".env", "A=1\rPASS=§\r"),
        (".env", "WHO_KNOWS=§\n"),
        (".env", "§\n"),
        (".env", "# DB_PASSWORD=§\n# The old password was §\n#admin login § for staging\n"),
        (".env", "DATABASE_URL=mysql://app:§@db:3306/shop?charset=utf8&password=§\n"),
        (".env", 'PRIVATE_KEY="§\n§\n§"\nPORT=1\n'),
        (".env", 'COMPOSER_AUTH={"github-oauth": {"github.com": "§"}}\n'),
        (".env.local.php", "<?php\nreturn array (\n  'APP_ENV' => 'prod',\n  'KEY' => '§',\n);\n"),
        (".npmrc", "//r.test/:_authToken=§\n//r.test/:username=me\n_auth=§\n"),
        ("auth.json", '{"http-basic": {"r.test": {"username": "me", "password": "§"}}}'),
        ("auth.json", '{\n  "github-oauth": {\n    "github.com": "§"\n  }\n}\n'),
        ("secrets.yml", "passwords:\n  admin: §\nlist:\n  - §\nkey: |\n  §\n  §\nport: 1\n"),
        (".streamlit/secrets.toml", '[db]\nhost = "db"\npassword = """§"""\n'),
        (".aws/credentials", "[default]\nregion = eu-west-1\naws_secret_access_key = §\n"),
    ],
)
def test_any_other_value_is_masked(secrets, path, template, value):
    assert secrets.kind(path) == "settings"
    assert secrets.mask(path, template.replace("§", value)) == template.replace("§", MASK)


@pytest.mark.parametrize(
    "line",
    [
        "PASS=two words§",
        "PASS=#§",
        "password = #§",
        "password = a #§",
        'PASS="a"§',
        'PASS="unclosed§\nB="x"',
        "PASS=[§]",
        "PASS={§}",
        "PIN=§",
        "DB_CONNECTION=Server=db;Password=§",
        "DB_URL=app:§@tcp(db)/shop",
        "DB_URL=mysql://app:a/b#§@db/shop",
        "BASIC_AUTH_USER=admin:x§",
        "JAVA_OPTIONS=-Ddb.password=§",
        "SENTRY_URL=https://a1b2c3d4§@sentry.test/1",
        "HOOK_URL=https://chat.test/hooks/aB3dE5g§",
        "QUJDREVGR0hJSktM§TU5PUA==",
    ],
)
def test_no_part_of_an_oddly_written_value_is_shown(secrets, line):
    assert "4711" not in secrets.mask(".env", line.replace("§", "4711"))


def test_a_settings_file_in_chunks_is_masked_as_it_is_whole(secrets, monkeypatch):
    text = ENV * 5 + "LAST=value"
    for limit in (10_000, 100):
        monkeypatch.setattr("toolcall_safe_path.masking._keeper._LONGEST_IN_ONE_PIECE", limit)
        chunks = secrets.mask_chunks(".env", re.findall(r"(?s).{1,33}", text))
        assert "".join(chunks) == secrets.mask(".env", text)


def test_a_templates_placeholders_are_no_secrets(secrets, put):
    put(".env.example.complete", text := "DB_PASSWORD=database_user_password\n")
    assert secrets.mask(".env.example.complete", text) == text
    assert secrets.kind(".env.example.local") == "settings"


def test_key_files_stay_closed_under_any_name(project, put):
    for path in ["id_rsa", "a.pem", ".env.key", ".netrc", "vault.txt", ".ssh/.env", "conf/local"]:
        put(path)
    (project / ".env").symlink_to("id_rsa")
    (project / ".env.local").symlink_to("conf/local")
    (project / "notes").symlink_to(".env.local")
    with Workspace(Root(project, PathPolicy(secret_names=["vault.txt"]))) as workspace:
        secrets, root = workspace.secrets, workspace.root
        for path in ["id_rsa", "a.pem", ".env.key", ".netrc", "vault.txt", ".ssh/.env", ".env"]:
            assert (secrets.kind(path), secrets.mask(path, "a\nb")) == ("closed", f"{MASK}\n{MASK}")
            with pytest.raises(SecretPathError):
                secrets.opened(root, path).read(path)
        for path in [".env.local", "conf/local", "notes", project / "conf/../notes"]:
            assert secrets.kind(path) == "settings"
            assert secrets.opened(root, path).read(path) == b"text"
        with pytest.raises(SecretPathError):
            secrets.opened(root, ".env.local").read("id_rsa")


def test_a_hard_link_does_not_open_a_secret_file(project, put):
    os.link(put(".env", ENV), project / "notes.txt")
    os.link(put("id_rsa"), project / ".env.local")
    with Workspace(project) as workspace:
        secrets, root = workspace.secrets, workspace.root
        assert secrets.opened(root, ".env").read(".env") == ENV.encode()
        for path in ("notes.txt", ".env.local"):
            with pytest.raises(SecretPathError):
                secrets.opened(root, path).read(path)


@pytest.mark.parametrize(
    ("old", "new", "was", "now"),
    [
        ("DB_HOST=db", "DB_HOST=mysql", "DB_HOST=db", "DB_HOST=mysql"),
        ("db\nDB_PASSWORD=M", "x\nPORT=1\nDB_PASSWORD=M", "db\nDB_P", "x\nPORT=1\nDB_P"),
        ("app:M@db/shop", "web:M@other/shop", f"app:{SECRET}@db", f"web:{SECRET}@other"),
        ("DB_PASSWORD=M", "DB_PASSWORD=n3w", "hunter2", "n3w"),
        ("DB_PASSWORD=M\n", "", "DB_PASSWORD=hunter2\n", ""),
        ("DB_PASSWORD=M", "# DB_PASSWORD=M", "DB_PASSWORD", "# DB_PASSWORD"),
        ("DB_PASSWORD=M", 'MYSQL_PASSWORD="M"', "DB_PASSWORD=hunter2", 'MYSQL_PASSWORD="hunter2"'),
        ("DB_", "PG_", "DB_", "PG_"),
        ("\n", "\r\n", "\n", "\r\n"),
    ],
)
def test_an_edit_through_the_view_keeps_the_hidden_values(secrets, old, new, was, now):
    assert edit(secrets, ENV, old, new) == ENV.replace(was, now)


def test_values_with_the_same_key_follow_their_sections(secrets):
    live, test = "[live]\nuser = a\npassword = {}\n", "[test]\nuser = a\npassword = {}\n"
    text, old = live.format("first-1") + test.format("second-2"), (live + test).format("M", "M")
    swapped = edit(secrets, text, old, (test + live).format("M", "M"), ".pypirc")
    assert swapped == test.format("second-2") + live.format("first-1")
    assert edit(secrets, text, old, test.format("M"), ".pypirc") == test.format("second-2")
    with pytest.raises(MaskError):
        edit(secrets, text, old, (test + live).format("M", "M").replace("= a", "= b"), ".pypirc")


def test_each_value_follows_its_key(secrets):
    text = "A_KEY=first-1\nB_KEY=second-2\nC_KEY=third-3\n"
    old = "A_KEY=M\nB_KEY=M\nC_KEY=M"
    assert edit(secrets, text, old, "C_KEY=M\nB_KEY=M\nA_KEY=M").split() == text.split()[::-1]
    assert edit(secrets, text, old, "A_KEY=x\nC_KEY=M") == "A_KEY=x\nC_KEY=third-3\n"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("DB_HOST=db", "DB_HOST=M", "not clear which"),
        ("DB_PASSWORD=M", "DB_PASSWORD=M\nCOPY_KEY=M", "not clear which"),
        ("DB_PASSWORD=***", "DB_PASSWORD=", "only a part"),
        ("MASKED", "x", "only a part"),
        ("DB_PASSWORD", "DB_USER", "uncover the masked value on line 2"),
        ("DB_PASSWORD=", "# ", "uncover"),
        ("DB_PASSWORD=", "DB_PASSWORD=new", "join other text"),
        ("\nURL=", "URL=", "join other text"),
    ],
)
def test_an_edit_that_would_harm_or_show_a_value_is_refused(secrets, put, old, new, reason):
    put(".env", ENV)
    with pytest.raises(MaskError, match=reason):
        edit(secrets, ENV, old, new)


def test_an_ordinary_file_keeps_its_masked_token(secrets):
    text = f'db = "postgres://app:{SECRET}@db"\n'
    assert edit(secrets, text, 'M@db"', 'M@pg";', "a.js") == text.replace('@db"', '@pg";')
    for old, new in [("postgres://", ""), ("db =", 'a = "M"; db =')]:
        with pytest.raises(MaskError):
            edit(secrets, text, old, new, "a.js")


def test_a_text_about_masking_can_be_written(secrets):
    assert edit(secrets, "You see X.", "X", "M", "a.md") == f"You see {MASK}."
    data, notes = secrets.checked_write("a.md", None, MASK.encode(), "create_new")
    assert data == MASK.encode()
    assert "plain text" in notes[0]


@pytest.mark.parametrize(
    ("path", "old", "new", "mode"),
    [
        (".env", ENV, f"DB_PASSWORD={MASK}\n", "overwrite"),
        (".env", ENV, "DB_HOST=x\n", "overwrite"),
        (".env", ENV, f"COPY={MASK}\n", "append"),
        (".env.local", "", f"DB_PASSWORD={MASK}\n", "create_new"),
        ("a.js", f"db://u:{SECRET}@h", f"url = db://v:{MASK}@h", "overwrite"),
        ("a.js", "url = db://u:pw@h", f"url = db://u:{MASK}@h", "overwrite"),
    ],
)
def test_a_write_never_loses_a_value_that_was_not_seen(secrets, path, old, new, mode):
    with pytest.raises(MaskError, match="file_edit"):
        secrets.checked_write(path, old.encode(), new.encode(), mode)


def test_a_settings_file_that_hides_nothing_can_be_replaced(secrets):
    assert secrets.checked_write(".npmrc", b"fund=false\n", b"a=1", "overwrite") == (b"a=1", [])


@pytest.mark.parametrize(
    ("old", "added", "first"),
    [
        (b"KEY=abc", b"B=1\n", b"\n"),
        (b"A=1\r\nKEY=abc", b"B=1\r\n", b"\r\n"),
        (b"KEY=abc", b"\nB=1", b""),
        (b"KEY=abc\n", b"B=1", b""),
        (codecs.BOM_UTF8, b"B=1", b""),
    ],
)
def test_an_append_starts_on_a_line_of_its_own(secrets, old, added, first):
    assert secrets.checked_write(".env", old, added, "append")[0] == first + added


def test_an_append_that_repeats_a_key_says_so(secrets):
    [note] = secrets.checked_write(".env", b"A=1\n# B=1\n", b"A=2\nB=2\n", "append")[1]
    assert "sets A twice" in note


def test_a_made_up_secret_tells_nothing_about_a_real_one(secrets, put):
    shown = secrets.mask(".env", ENV)
    put(".env.local", "A_KEY=PASSWORD=hun\nB_KEY=PASSWORD=xyz\n")
    assert secrets.mask(".env", ENV) == shown


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.data())
def test_no_edit_shows_a_value_or_saves_a_mask(secrets, data):
    view = secrets.view(".env", ENV)
    pieces = st.sampled_from(
        [MASK, "\n", "=", '"', "'", "#", " ", "DB_HOST", "KEY", ":", "{", "- "]
    )
    start = data.draw(st.integers(0, len(view.text)))
    end = data.draw(st.integers(start, len(view.text)))
    try:
        saved = view.replaced([(start, end, "".join(data.draw(st.lists(pieces))))]).unmasked()
    except MaskError:
        return
    assert MASK not in saved
    assert not re.search(f"hunter2|{SECRET}|other-k3y", secrets.mask(".env", saved))


@pytest.mark.parametrize(
    "options", [[], ["--graph"], ["--no-prefix"], ["--word-diff"], ["-U0"], ["--format=%s"]]
)
def test_old_revisions_are_masked_in_a_patch(secrets, put, git, options):
    git("init")
    for number in (1, 2, 3):
        put(
            ".env",
            f"PASS=first{number}\n" + "PORT=1\n" * 9 + f"KEY=later{number}\nDB_HOST=h{number}\n",
        )
        put("my keys/é.key", f"closed{number}\n")
        put("z.txt", f"PLAIN=text{number}\n")
        git("add", "-A")
        git("-c", "user.name=a", "-c", "user.email=a@a.test", "commit", "-m", f"Step {number}")
    git("rm", "-r", ".env", "my keys")
    shown = secrets.mask_patch(git("log", "-p", *options).stdout.decode())
    assert not re.search(r"first\d|later\d|closed\d", shown)
    assert all(text in shown for text in ["Step 1", "Step 2", "PLAIN=text2"])
