"""Safe mode reads a command as npm would, and lets npm read it no other way."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testing.plugin import fault_rounds, missing
from toolcall_npm_tool import _vocabulary as vocabulary
from toolcall_npm_tool._parser import _resolve, parse
from toolcall_spi import InvalidToolCallError, render

ROUNDS = fault_rounds(5)


def argv(command, safe_mode=True):
    return shlex.join(parse(command, safe_mode=safe_mode).argv)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("install", "install"),
        ("npm i -D vitest", "install --save-dev=true -- vitest"),
        ("\ufeffNPM  isntall\t-DE a\r\n", "install --save-dev=true --save-exact=true -- a"),
        ("install \\\n a \\\r\n b", "install -- a b"),
        ('add "react@>=18 <20"', "install -- 'react@>=18 <20'"),
        ("install github:a/b#main", "install -- 'github:a/b#main'"),
        ("ci --omit dev --legacy-peer-deps", "ci --omit=dev --legacy-peer-deps=true"),
        ("i --no-save a --audit false", "install --save=false --audit=false -- a"),
        ("outd", "outdated"),
        ("installTest", "install-test"),
        ("why a", "explain -- a"),
        ("list --depth=0 -a", "ls --depth=0 --all=true"),
        ("build", "run -- build"),
        ("build -w a -- --mode x", "run --workspace=a -- build --mode x"),
        ("-w a run test", "run --workspace=a -- test"),
        ("run -ws --if-present -s lint", "run --workspaces=true --if-present=true "
         "--loglevel=silent -- lint"),
        ("t -- --prefix / -g", "test -- --prefix / -g"),
        ("test -- -t 'a && b | c' -- $HOME *", "test -- -t 'a && b | c' -- '$HOME' '*'"),
        ("run żółć", "run -- 'żółć'"),
        ("install -- --global", "install -- --global"),
        ("init", "init --yes=true"),
        ("pkg set 'scripts.a=b > c'", "pkg -- set 'scripts.a=b > c'"),
        ("i --save-prefix= a", "install --save-prefix= -- a"),
        ("audit fix --force", "audit --force=true -- fix"),
        ("version patch --no-git-tag-version", "version --git-tag-version=false -- patch"),
        ("config get registry", "config -- get registry"),
        ("-v", "--version=true"),
    ],
)  # fmt: skip
def test_everyday_commands_pass(command, expected):
    assert argv(command) == expected


REFUSED = [
    *((command, "Allowed: ") for command in ("publish", "pub", "login", "add-user", "whoami")),
    *((command, "Allowed: ") for command in ("token list", "set a=b", "link", "explore a")),
    ("x cowsay", "add a script"),
    ("exe cowsay", "add a script"),
    ("npx cowsay", "add a script"),
    ("lint", '"run lint"'),
    ("-- publish", '"publish"'),
    ("publish --help", '"publish"'),
    ("init vite", "initializer"),
    ("create -y -- vite", "initializer"),
    ("config set a b", "config get"),
    ("c edit", "config get"),
    ("cache add a", "cache clean"),
    ("fund a", "browser"),
    ("version patch", "--no-git-tag-version"),
    ("i -g a", "--global"),
    ("i -Dg a", "--global"),
    ("i --location=global a", "--location"),
    ("i --no-no-global a", "--no-no-global"),
    ("i --prefi ..", "--prefi"),
    ("-C .. install", "use cwd"),
    ("i --registry=http://127.0.0.1:1", "--registry"),
    ("i --@a:registry=http://127.0.0.1:1", "--@a:registry"),
    ("i --userconfig x", "--userconfig"),
    ("run a --script-shell=x", "--script-shell"),
    ("run a --node-options=x", "--node-options"),
    ("test --coverage", 'go after "--"'),
    ("i --tag=--global", "needs a value"),
    ("i --tag --global", "needs a value"),
    ("i -w -- --global", "needs a value"),
    ("i --save=--global", "true or false"),
    ("i -D=-g", "true or false"),
    ("--json", "no subcommand"),
]


@pytest.mark.parametrize(("command", "reason"), REFUSED)
def test_safe_mode_refuses_and_names_its_setting(command, reason):
    with pytest.raises(InvalidToolCallError, match="safe_mode = false") as refusal:
        argv(command)
    assert reason in str(refusal.value)

    unchecked = parse(command, safe_mode=False)
    assert [*unchecked.argv] == shlex.split(command)
    assert not unchecked.read_only
    assert not unchecked.runs_no_code


def test_all_problems_come_at_once():
    with pytest.raises(InvalidToolCallError, match=r'(?s)"publish".*--global, --otp.*--tag needs'):
        argv("publish -g --otp=1 --tag")


@pytest.mark.parametrize("safe_mode", [True, False])
@pytest.mark.parametrize(
    ("command", "reason"),
    [
        *((f"ci {op} x", "separate calls") for op in ("&&", "||", "|", ">", ";", "&", "<", "\n")),
        ("test 2>&1", "separate calls"),
        ("ci&&test", "separate calls"),
        ("i $(cat a)", "separate calls"),
        ("i `cat a`", "separate calls"),
        ("i react@>=18", "Quote"),
        ("CI=1 npm test", "pass_env"),
        ("run 'a", "closing quotation"),
        ("i \u2013-save-dev a", "U\\+2013"),
        ("run\xa0a", "U\\+00A0"),
        ("run a\0", "NUL"),
        ("run \ud800", "surrogate"),
        ("", "empty"),
        (" npm ", "empty"),
        pytest.param("a" * (32_768 + 1), "longer", id="long"),
    ],
    ids=ascii,
)
def test_what_needs_a_shell_is_explained(command, reason, safe_mode):
    with pytest.raises(InvalidToolCallError, match=reason):
        argv(command, safe_mode)


@pytest.mark.parametrize(
    ("commands", "read_only", "runs_no_code"),
    [
        ("--version, ls, audit, audit signatures, outdated, run, why a, ci --help", True, True),
        ("view a, view @a/b@^1 version, config get registry, query *", True, True),
        ("view github:a/b, view a/b, view ../a, view a@.., view a.tgz, pkg get name", True, False),
        ("audit fix, audit -- fix, pkg set a=b, init -y, pack, build, test, start", False, False),
        ("ci --ignore-scripts, i --dry-run, ci --help --no-usage, ci -v false", False, False),
    ],
)
def test_calls_are_classified(commands, read_only, runs_no_code):
    for command in commands.split(", "):
        call = parse(command, safe_mode=True)
        assert (call.read_only, call.runs_no_code) == (read_only, runs_no_code), command


def test_a_git_or_url_dependency_can_be_allowed_for_one_command():
    call = parse("install a --allow-git root --allow-remote=all", safe_mode=True)
    assert call.argv == ("install", "--allow-git=root", "--allow-remote=all", "--", "a")


def ask_npm(script, data):
    """Run a function of (require, data) against the installed npm's own modules."""
    cli = Path(shutil.which("npm")).resolve()
    if cli.name != "npm-cli.js":
        missing("npm is a shim, so its source cannot be found")
    program = f"""
        const data = JSON.parse(require("fs").readFileSync(0, "utf8"))
        const theirs = require("module").createRequire({json.dumps(str(cli))})
        console.log(JSON.stringify(({script})(theirs, data)))"""
    done = subprocess.run(
        ["node", "-e", program], input=json.dumps(data), capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout)


@pytest.mark.needs("npm")
def test_every_alias_and_abbreviation_means_what_it_means_to_npm():
    meanings = ask_npm(
        """(require) => {
            const { commands, aliases, deref } = require("../lib/utils/cmd-list.js")
            const starts = (name) => [...name].map((_, end) => name.slice(0, end + 1))
            return [...commands, ...Object.keys(aliases)].flatMap(starts).map((n) => [n, deref(n)])
        }""",
        None,
    )
    assert len(meanings) > 500
    for typed, meant in meanings:
        # A newer or older npm may differ on whether an abbreviation is ambiguous, or on whether
        # a command that safe mode refuses still exists.
        if (
            meant
            and (ours := _resolve(typed))
            and not (ours == typed and ours in vocabulary.OTHERS)
        ):
            assert ours == vocabulary.ALIASES.get(meant, meant), typed
    assert sum(bool(_resolve(typed)) for typed, meant in meanings if meant) > 300


FLAGS = sorted({*vocabulary.SWITCHES, *vocabulary.OPTIONS})
PIECES = st.sampled_from(
    ["--", "---", "-", "", "true", "false", "null", "always", "1", "a", "fix", "=", "publish",
     "--global", "-g", "--prefi", "-C", "--no-", "-Dg", "--registry=x", " -g", "no-global"]
)  # fmt: skip
WORDS = st.one_of(
    PIECES,
    st.sampled_from([f"-{short}" for short in vocabulary.SHORTHANDS]),
    st.builds("{}{}".format, st.sampled_from(["--", "--no-", "-"]), st.sampled_from(FLAGS)),
    st.builds("--{}={}".format, st.sampled_from(FLAGS), PIECES),
)
COMMANDS = st.builds(
    lambda before, name, after: shlex.join([*before, name, *after]),
    st.lists(WORDS, max_size=1),
    st.sampled_from(sorted({*vocabulary.ALLOWED, *vocabulary.ALIASES})),
    st.lists(WORDS, max_size=4),
)


@pytest.mark.faults
@pytest.mark.needs("npm")
def test_npms_parser_finds_only_the_flags_and_operands_that_were_checked():
    accepted = [parse(f"ls --{flag}=true a", safe_mode=True) for flag in FLAGS]

    @settings(max_examples=200 * ROUNDS)
    @given(COMMANDS)
    def collect(command):
        try:
            accepted.append(parse(command, safe_mode=True))
        except InvalidToolCallError:
            return

    collect()
    assert len(accepted) > len(FLAGS) + 100
    readings = ask_npm(
        """(require, commands) => {
            const { definitions, shorthands } = require("@npmcli/config/lib/definitions")
            const types = Object.fromEntries(Object.values(definitions).map((d) => [d.key, d.type]))
            return commands.map((argv) => {
                const [flags, remain] = [{}, []]
                const nopt = require("nopt")
                require("nopt/lib/nopt-lib.js").parse(argv, flags, remain, {
                    types, shorthands, typeDefs: nopt.typeDefs })
                return [Object.keys(flags), remain]
            })
        }""",
        [call.argv for call in accepted],
    )
    for call, (flags, remain) in zip(accepted, readings, strict=True):
        operands = call.argv[call.argv.index("--") + 1 :] if "--" in call.argv else ()
        assert remain == [*filter(None, [call.name]), *operands], call.argv
        assert {*flags} - {"yes"} == {*call.flags} - {"yes"} <= {*FLAGS}, call.argv


@pytest.mark.faults
@settings(max_examples=100 * ROUNDS)
@given(
    st.one_of(
        st.text(st.characters()),
        st.lists(WORDS | st.sampled_from([*"'\"\\\n\r|$( =", "build", "npm"])).map(" ".join),
    ),
    st.booleans(),
)
def test_any_text_gives_a_call_or_a_refusal(command, safe_mode):
    try:
        call = parse(command, safe_mode=safe_mode)
    except InvalidToolCallError as error:
        assert len(render(error).encode()) < 10_000  # noqa: PT017
    else:
        assert not safe_mode or call.name in vocabulary.ALLOWED or call.read_only


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))))
def test_quoted_arguments_reach_a_script_unchanged(arguments):
    call = parse(shlex.join(["run", "a", "--", *arguments]), safe_mode=True)
    assert call.argv == ("run", "--", "a", *arguments)
