"""`toolcall setup`."""

import json
import os
import sys
from importlib.metadata import distributions
from pathlib import Path

import click

from .._hosts import HOSTS, ServerCommand
from .options import Options, toolbox_options

# Variables that say where the user's programs, settings and undo history are. Those that can hold
# a password, such as a proxy's address, are left out, since the result is kept in a plain file.
_LOCATIONS = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *("DOCKER_CONFIG", "DOCKER_CONTEXT", "DOCKER_HOST", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
    *("COMPOSER_HOME", "PHP_INI_SCAN_DIR", "NPM_CONFIG_USERCONFIG", "PNPM_HOME"),
    *("ASDF_DATA_DIR", "MISE_DATA_DIR", "PYENV_ROOT", "RUSTUP_HOME", "VOLTA_HOME"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE", "UV_CACHE_DIR"),
)


@click.command()
@click.argument("host", type=click.Choice(list(HOSTS), case_sensitive=False))
@toolbox_options
def setup(options: Options, host: str) -> None:
    """Print what an MCP host needs to start the server for this project.

    The options are passed on to `toolcall serve`, and the PATH is that of this terminal.
    No file is changed.
    """
    options.require_project()
    # A wrong setting is reported here, where the user sees it, and not in the host's log.
    with options.toolbox() as box:
        left_out = box.left_out()
    root = Path(os.path.abspath(os.path.expanduser(options.folder)))
    env = {"PATH": _search_path(root)}
    env |= {name: os.environ[name] for name in _LOCATIONS if os.environ.get(name)}
    # Given structured content, Claude Code and Codex show a model its JSON and drop the text.
    argv = [*_own_command(), "serve", "--plain", "--root", str(root), *_given_options()]
    click.echo(HOSTS[host].advice, err=True)
    click.echo(os.fsencode(HOSTS[host].write(ServerCommand(root, argv, env))))
    if left_out:
        names = ", ".join(left_out)
        click.echo(f"The host will not get {names}. `toolcall doctor` says why.", err=True)


def _given_options() -> list[str]:
    """Return this command's options, other than the root, as arguments with full paths."""
    ctx, arguments = click.get_current_context(), []
    for option in ctx.command.params:
        value = ctx.params.get(option.name or "")
        if not isinstance(option, click.Option) or option.name == "root" or not value:
            continue
        if option.is_flag:
            arguments.append(option.opts[0])
        elif isinstance(value, Path):
            arguments += [option.opts[0], os.path.abspath(os.path.expanduser(value))]
        else:
            for item in value if option.multiple else [value]:
                arguments += [option.opts[0], str(item)]
    return arguments


def _search_path(root: Path) -> str:
    """Return the folders of PATH that will outlast this terminal and are outside the project."""
    folders = []
    for entry in os.get_exec_path():
        real = Path(os.path.realpath(entry))
        if not (os.path.isabs(entry) and os.path.isdir(real)):
            continue
        if real.is_relative_to(root.resolve()) or (
            _runs_from_uvx() and real.is_relative_to(sys.prefix)
        ):
            continue
        # fnm gives each terminal a link of its own to the chosen Node.
        folders.append(str(real) if "fnm_multishells" in entry else entry)
    return os.pathsep.join(dict.fromkeys(folders)) or os.defpath


def _runs_from_uvx() -> bool:
    """Whether this Python environment lies in uv's cache, from which it may vanish."""
    return "UV" in os.environ and Path(sys.prefix).parent.name.startswith("archive-v")


def _own_command() -> list[str]:
    """Return the arguments that start this very `toolcall` from anywhere."""
    if not _runs_from_uvx():
        return [os.path.abspath(sys.argv[0])]
    for suite in distributions(name="toolcall-suite"):
        origin = json.loads(suite.read_text("direct_url.json") or "{}")
        if "vcs_info" in origin:
            # With the commit and the Python named, the host keeps running what the user tried.
            source = f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
            python = f"{sys.version_info.major}.{sys.version_info.minor}"
            run = [os.environ["UV"], "tool", "run", "--quiet", "--python", python]
            return [*run, "--from", source, "toolcall"]
    raise click.UsageError(
        "This toolcall lies in uv's cache, where a host may not find it later. "
        "Install it with `uv tool install`, and run this command again."
    )
