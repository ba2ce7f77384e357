"""Run a command in a running container, and end it with the call."""

import uuid
from collections.abc import Sequence

from toolcall_command_executor import Outcome

from .._call import DockerCall
from .._check.containers import check_container
from .._engine.cli import flags
from .._engine.containers import Detail, inspect
from .._engine.janitor import if_killed

# Kills each process that inherited the marker in $1, with all others of its session.
_KILL = """
found=1
for round in 1 2; do
  sessions=" "
  for p in /proc/[0-9]*; do
    if grep -q "$1" "$p/environ" && read -r stat < "$p/stat"; then
      sessions="$sessions$(set -- ${stat##*) }; echo "$4") "
    fi
  done
  for p in /proc/[0-9]*; do
    read -r stat < "$p/stat" || continue
    case "$sessions" in *" $(set -- ${stat##*) }; echo "$4") "*)
      kill -9 "${p#/proc/}" && found=0
    esac
  done
done
exit $found
"""


def command_options(call: DockerCall) -> list[str]:
    """Return the flags that `docker exec` and `compose run` take alike."""
    args = call.args
    return [
        *flags("--env", [f"{name}={value}" for name, value in args.environment.items()]),
        *flags("--user", [args.user] if args.user else []),
        *flags("--workdir", [args.workdir] if args.workdir else []),
    ]


def execute(call: DockerCall, detail: Detail) -> Outcome:
    """Run the call's command. The engine would let it go on after its client is ended."""
    marker = f"TOOLCALL_EXEC={uuid.uuid4().hex}"
    # As the same user, since root in a container cannot read another user's environment.
    user = flags("--user", [call.args.user] if call.args.user else [])
    kill = ["exec", *user, "--", detail["Id"], "sh", "-c", _KILL, "sh", marker]
    options = [*command_options(call), f"--env={marker}"]
    outcome = None
    with if_killed([call.cli.program, *kill], call.cli.environment()):
        try:
            outcome = call.cli.run("exec", *options, "--", detail["Id"], *call.args.command)
        finally:
            if outcome is None or outcome.ending != "exited":
                _end(call, detail, kill)
    return outcome


def _end(call: DockerCall, before: Detail, kill: Sequence[str]) -> None:
    cli = call.cli.for_cleanup()
    if cli.run(*kill).ok:
        return
    now = inspect(call.engine, before["Id"])
    if not (now and set(now.get("ExecIDs") or ()) - set(before.get("ExecIDs") or ())):
        return
    # The command has had time to swap a bind source, which a restart would look up again.
    findings = call.findings()
    check_container(now, call.engine, call.files, findings)
    if findings:
        cli.run("kill", "--", now["Id"])
        call.notes.append("The command could not be ended alone, so its container was stopped.")
    elif cli.run("restart", "-t", "2", "--", now["Id"]).ok:
        call.notes.append("The command could not be ended alone, so its container was restarted.")
    else:
        call.notes.append("The command could not be ended, and may still run. Stop its container.")
