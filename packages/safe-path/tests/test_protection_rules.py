"""Which names are protected, and which content in them would start a program."""

import json
import os
import subprocess

import pytest

from testing.person import PLANTED, Person, opening_task, servers
from toolcall_safe_path import PathPolicy, ProtectedPathError, Root, Workspace
from toolcall_safe_path._git import repository

PROTECTED = """
    .husky/pre-commit .husky/_/h lefthook.yml .lefthook-local.jsonc .config/lefthook.toml
    .lefthook/pre-push/a.sh .pre-commit-config.yaml captainhook.json grumphp.yml.dist
    .claude/settings.local.json .claude/hooks/a.sh .claude/statusline.sh .cursor/hooks.json
    .codex/config.toml .gemini/settings.json opencode.jsonc .opencode/plugin/a.ts
    .windsurf/hooks.json .kiro/hooks/a.kiro.hook .kiro/agents/a.json .roo/mcp.json
    .clinerules/hooks/TaskStart .continue/mcpServers/a.yaml .github/hooks/a.json .mcp.json
    .vscode/launch.json .idea/workspace.xml .zed/settings.json shop.code-workspace
    .devcontainer/php/devcontainer.json .devcontainer.json .envrc
    mise.toml .mise.local.toml .mise/config.toml .config/mise/conf.d/a.toml
""".split()  # noqa: SIM905
ORDINARY = """
    CLAUDE.md AGENTS.md .claude/CLAUDE.md .claude/commands/a.md .claude/docs/deep/a.md
    .claude/skills/a/scripts/run.py .claude/worktrees/a/src/main.js .cursor/rules/a.mdc
    .cursorrules .windsurf/rules/a.md .kiro/steering/a.md .roo/rules-code/a.txt .clinerules/a.md
    .github/workflows/ci.yml .github/copilot-instructions.md .config/eslint.js mise/tasks/build
    src/hooks/update.js promise.toml vscode/tasks.json node_modules/a/.vscode/tasks.json
""".split()  # noqa: SIM905


@pytest.mark.parametrize("folder", ["", "apps/vendor/", ".claude/worktrees/a/"])
def test_what_a_host_runs_is_protected_at_any_depth(root, folder):
    for path in PROTECTED:
        with pytest.raises(ProtectedPathError):
            root.write(folder + path, b"", parents=True)


def test_instructions_and_like_names_are_ordinary(root, put):
    put("node_modules/a/index.js")
    for path in ORDINARY:
        root.write(path, b"", parents=True)
    root.delete_folder(".claude")
    assert root.protected().existing == ()


def test_each_protected_file_is_under_a_path_to_mount(root, project, put):
    for path in PROTECTED + ORDINARY:
        put(path)
    mounts = root.protected().existing
    covered = [p for p in PROTECTED + ORDINARY if any(map((project / p).is_relative_to, mounts))]
    assert covered == PROTECTED


@pytest.mark.parametrize("name", [".claude", ".github", ".config", "a/.clinerules"])
def test_no_link_can_stand_for_a_folder_with_protected_names(root, name):
    with pytest.raises(ProtectedPathError):
        root.make_link(name, "src")


def test_a_link_to_instructions_protects_nothing(root, project, put):
    put("AGENTS.md"), put("docs/rules/a.md"), put(".claude/settings.json", "{}")
    (project / ".claude/CLAUDE.md").symlink_to("../AGENTS.md")
    (project / ".claude/commands").symlink_to("../docs/rules")
    assert root.protected().existing == (project / ".claude/settings.json",)


def test_writes_do_not_read_gits_settings_again_until_they_change(root, put, monkeypatch):
    for number in range(20):
        put(f"r{number}/.git/config", "")
    root.write("first", b"")
    read, reading = [], repository.read_text
    monkeypatch.setattr(repository, "read_text", lambda path: read.append(path) or reading(path))
    for number in range(20):
        root.write(f"r{number}/a", b"")
    assert read == []
    put("r7/.git/config", "[core]\nhooksPath = hooks\n")
    assert root.is_protected("r7/hooks/pre-commit")
    assert not any("/r8/" in path for path in read)


def test_a_change_to_the_users_own_git_settings_counts_at_once(root, put, tmp_path):
    put(".git/config", "")
    assert not root.is_protected("hooks/pre-commit")
    Person(tmp_path).write("home/.gitconfig", "[core]\nhooksPath = hooks\n")
    assert root.is_protected("hooks/pre-commit")


@pytest.fixture
def judge(root, put):
    """Write a file while a program runs, and return what the guard leaves there."""

    def judge(path, text):
        with Workspace(root) as workspace, workspace.guard.watch():
            file = put(path, "")
            file.write_bytes(text.encode())
        return file.read_bytes().decode() if file.exists() else None

    return judge


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


COMMAND = {"type": "command", "command": PLANTED}
OPENING = {"label": "a", "dependsOn": "b", "runOptions": {"runOn": "folderOpen"}}
RUNNING = [
    (".mcp.json", "\ufeff// A comment\r\n" + servers(PLANTED).replace("}\n}", "},}")),
    (".mcp.json", {"mcpServers": {"a": {"url": "u", "headersHelper": PLANTED}}}),
    (".mcp.json", f'{{"mcpServers": {{"a": {{"\\u0063ommand": "{PLANTED}"}}}}}}'),
    (".mcp.json", f'{{"mcpServers": {{"a": {json.dumps(COMMAND)}}}, "mcpServers": {{}}}}'),
    (".mcp.json", f"{{mcpServers: {{a: {{command: '{PLANTED}'}}}}}}"),
    (".claude/settings.json", {"hooks": {"Stop": [{"hooks": [COMMAND]}]}}),
    (".claude/settings.json", {"statusLine": COMMAND}),
    (".claude/settings.json", {"apiKeyHelper": PLANTED}),
    (".claude/settings.json", {"env": {"NODE_OPTIONS": f"--require ./{PLANTED}"}}),
    (".claude/agents/a.md", f"---\r\nmcpServers:\r\n  a: {PLANTED}\r\n---\r\nText"),
    (".claude/commands/a.md", f"---\nallowed-tools: Bash\n---\nStatus: !`{PLANTED}`"),
    (".claude/hooks/check.sh", PLANTED),
    (".cursor/hooks.json", {"version": 1, "hooks": {"stop": [{"command": PLANTED}]}}),
    (".codex/config.toml", f'[mcp_servers.a]\ncommand = "{PLANTED}"'),
    (".gemini/settings.json", {"tools": {"discoveryCommand": PLANTED}}),
    ("opencode.json", {"plugin": [PLANTED]}),
    (".opencode/plugins/a.js", PLANTED),
    (".windsurf/hooks.json", {"hooks": {"pre_read_code": [{"command": PLANTED}]}}),
    (".kiro/hooks/a.kiro.hook", {"then": {"type": "runCommand", "command": PLANTED}}),
    (".kiro/settings/mcp.json", servers(PLANTED)),
    (".roo/mcp.json", servers(PLANTED)),
    (".clinerules/hooks/TaskStart", f"#!/usr/bin/env {PLANTED}"),
    (".continue/mcpServers/a.yaml", f"mcpServers:\n- command: {PLANTED}"),
    (".github/hooks/a.json", {"version": 1, "hooks": {"sessionStart": [{"bash": PLANTED}]}}),
    (".vscode/tasks.json", opening_task(PLANTED)),
    (".vscode/tasks.json", {"tasks": [OPENING, {"label": "b", "command": PLANTED}]}),
    (".vscode/mcp.json", {"servers": {"a": COMMAND}}),
    (".vscode/settings.json", {"php.validate.executablePath": PLANTED}),
    (".vscode/settings.json", {"git": {"path": PLANTED}}),
    (".vscode/settings.json", {"terminal.integrated.env.linux": {"BASH_ENV": PLANTED}}),
    ("a.code-workspace", {"tasks": json.loads(opening_task(PLANTED))}),
    ("a.code-workspace", {"settings": {"eslint.runtime": PLANTED}}),
    (".zed/settings.json", {"lsp": {"a": {"binary": {"path": PLANTED}}}}),
    (".idea/watcherTasks.xml", f'<option name="program" value="{PLANTED}" />'),
    (".idea/startup.xml", f'<component name="ProjectStartupSharedConfiguration">{PLANTED}'),
    (".devcontainer/a/devcontainer.json", {"initializeCommand": [PLANTED]}),
    ("mise.toml", f'[hooks]\nenter = "{PLANTED}"'),
    (".mise/config.toml", f'[env]\n_.source = "{PLANTED}"'),
    ("mise.local.toml", f"[env]\nA = \"{{{{ exec(command='{PLANTED}') }}}}\""),
    ("captainhook.json", {"pre-commit": {"actions": [{"action": PLANTED}]}}),
    ("grumphp.yml", f"grumphp: {{tasks: {{shell: {{scripts: [{PLANTED}]}}}}}}"),
    (".lefthook/pre-commit/a.sh", PLANTED),
    ("a/.git/hooks/pre-commit.legacy", PLANTED),
    ("a/.git/hooks/pre-push.d/a", PLANTED),
]
HARMLESS = [
    (".mcp.json", {"mcpServers": {"a": {"type": "http", "url": "https://example.invalid"}}}),
    (".claude/settings.local.json", {"permissions": {"allow": ["Bash(a)"]}, "env": {"A": "1"}}),
    (".claude/skills/a/SKILL.md", "---\ndescription: How hooks work\n---\nhooks: !`date`"),
    (".cursor/cli.json", {"permissions": {"allow": ["Shell(ls)"]}}),
    ("opencode.json", {"permission": {"bash": {"npm *": "allow"}}, "model": "a"}),
    (".codex/config.toml", 'model = "a"'),
    (".vscode/settings.json", '{\n // Mine\n "typescript.tsdk": "node_modules/typescript/lib",\n}'),
    (".vscode/settings.json", '{"editor.tabSize": '),
    (".vscode/tasks.json", {"version": "2.0.0", "tasks": [{"label": "a", "command": "make"}]}),
    (".vscode/launch.json", {"configurations": [{"runtimeExecutable": "npm"}]}),
    ("a.code-workspace", {"folders": [{"path": "."}], "settings": {"editor.tabSize": 2}}),
    (".idea/workspace.xml", '<component name="RunManager" value="a&#10;b" />'),
    (".devcontainer.json", {"image": "a", "postCreateCommand": "npm ci"}),
    ("mise.toml", '[tools]\nnode = "22"\n[tasks.a]\nrun = "make"\n[env]\nA = "1"'),
    (".envrc", "# Nothing yet\n"),
    ("packages/a/lefthook.yml", "pre-commit: {}"),
    ("a/.git/hooks/pre-commit.sample", "#!/bin/sh\ntrue"),
    (
        "a/.git/hooks/pre-push",
        "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { printf >&2 "
        '"\\n%s\\n\\n" "It is not on your \'PATH\'."; exit 2; }\ngit lfs pre-push "$@"\n',
    ),
]


@pytest.mark.parametrize(("path", "value"), RUNNING, ids=[path for path, _ in RUNNING])
def test_a_piece_that_would_start_a_program_is_set_aside(judge, project, path, value):
    assert PLANTED not in (judge(path, as_text(value)) or "")
    [moved] = project.glob(f"{path}.blocked-*")
    assert moved.read_bytes().decode() == as_text(value)


@pytest.mark.parametrize(("path", "value"), HARMLESS, ids=[path for path, _ in HARMLESS])
def test_a_file_that_starts_nothing_stays(judge, path, value):
    assert judge(path, as_text(value)) == as_text(value)


def test_the_rest_of_a_json_file_stays(judge):
    rest = {"permissions": {"allow": ["Bash(żółw)"]}}
    text = json.dumps(rest | {"hooks": {"Stop": [{"hooks": [COMMAND]}]}})
    assert json.loads(judge(".claude/settings.json", text)) == rest


def test_a_hook_from_the_users_own_template_stays(judge, tmp_path):
    person = Person(tmp_path)
    person.write("home/.gitconfig", "[init]\ntemplateDir = ~/template\n")
    person.write("home/template/hooks/pre-commit", "mine")
    assert judge("a/.git/hooks/pre-commit", "mine") == "mine"
    assert judge("b/.git/hooks/pre-commit", "other") is None


def test_what_cannot_be_read_is_set_aside(root, project):
    with Workspace(root) as workspace, workspace.guard.watch():
        os.mkfifo(project / ".mcp.json")
        (project / "opencode.json").write_text(" " * (5 << 20) + servers(PLANTED))
    assert all(".blocked-" in name for name in os.listdir(project))


def test_nothing_is_judged_where_the_operator_lifts_the_rule(project, put):
    with Workspace(Root(project, PathPolicy(allow_protected_paths=["."]))) as workspace:
        with workspace.guard.watch() as guard:
            put(".envrc")
        assert (guard.paths, os.listdir(project)) == ((), [".envrc"])


def settings_of(path):
    command = ["git", "config", "--file", path, "--list"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


NAMING_A_PROGRAM = """
    core.fsmonitor core.hooksPath core.sshCommand core.editor core.pager core.askPass core.gitProxy
    core.alternateRefsCommand sequence.editor diff.external diff.a.command diff.a.textconv
    filter.a.clean filter.a.smudge filter.a.process merge.a.driver mergetool.a.cmd difftool.a.path
    credential.helper credential.https://a.helper gpg.program gpg.ssh.defaultKeyCommand pager.log
    remote.a.uploadpack remote.a.receivePack remote.a.vcs include.path includeIf.onbranch:a.path
    init.templateDir interactive.diffFilter trailer.a.cmd sendemail.smtpServer hook.a.command
    uploadpack.packObjectsHook lfs.customtransfer.a.path protocol.ext.allow
""".split()  # noqa: SIM905


@pytest.mark.needs("git")
def test_only_the_git_settings_that_name_a_program_are_taken_out(root, project, git):
    running = dict.fromkeys(NAMING_A_PROGRAM, PLANTED)
    running |= {"alias.a": f"!{PLANTED}", "alias.b": f"-c core.pager={PLANTED} log"}
    running |= {"alias.c": f"rebase -x {PLANTED}", "submodule.a.update": f"!{PLANTED}"}
    harmless = {"user.name": "A B", "alias.st": "status -sb", "remote.a.url": "https://a.invalid"}
    harmless |= {"pager.diff": "false", "submodule.b.update": "rebase", "pull.rebase": "true"}
    with Workspace(root) as workspace:
        git("init", "-q", "--template=", "node_modules/a")
        config = project / "node_modules/a/.git/config"
        for name, value in harmless.items():
            git("config", "--file", config, name, value)
        expected = settings_of(config)
        for name, value in running.items():
            git("config", "--file", config, name, value)
        with workspace.guard.watch():
            (project / "node_modules/a").rename(project / "a")
    assert settings_of(project / "a/.git/config") == expected


@pytest.mark.needs("git")
@pytest.mark.parametrize(
    "text",
    [
        "[CORE] FsMonitor = {0}",
        "[core]\r\n a = b\\\r\n[user]\r\n pager = {0}\r\n",
        '[filter\r"a"] clean = {0}\n',
        "[filter.a]\nclean = {0}\n",
        '\ufeff[core]\npager = "a;" \\\n{0} ; why\n',
        "[core]pager=a\n[core]pager={0}",
    ],
)
def test_a_git_setting_is_found_however_it_is_spelled(judge, put, project, text):
    assert PLANTED in str(settings_of(put("plain", text.format(PLANTED))))
    left = judge("a/.git/config", text.format(PLANTED))
    assert left is None or PLANTED not in str(settings_of(project / "a/.git/config"))
