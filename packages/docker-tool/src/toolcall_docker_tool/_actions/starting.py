"""The actions that build or start what a Compose file describes: up, run and build."""

import uuid

import attrs

from toolcall_command_executor import Outcome

from .._call import DockerCall
from .._engine.containers import remove
from .._engine.janitor import if_killed
from .._engine.output import outcomes, without_progress
from .._load.loader import Loader
from .._run.compose import ComposeRunner
from .._run.execute import command_options
from .._run.launch import Launch
from .._run.plan import make_plan

ONEOFF_PREFIX = "toolcall-run-"


def compose_up(call: DockerCall, loader: Loader) -> Outcome:
    compose = _runner(call, loader)
    launch = Launch(compose)
    with launch.watched():
        outcome = launch.up(*["--wait"] * call.args.wait)
    return attrs.evolve(outcome, stderr=loader.warnings + outcomes(compose.log + outcome.stderr))


def compose_build(call: DockerCall, loader: Loader) -> Outcome:
    compose = _runner(call, loader)
    call.notes += [adjustment.sentence(call.allowed) for adjustment in compose.plan.adjustments]
    outcome = compose.run("build", "--", str(call.args.service))
    return attrs.evolve(outcome, stderr=loader.warnings + outcome.stderr)


def compose_run(call: DockerCall, loader: Loader) -> Outcome:
    service, name = str(call.args.service), ONEOFF_PREFIX + uuid.uuid4().hex[:12]
    options = ["--rm", "-T", f"--name={name}", *command_options(call)]
    compose = _runner(call, loader)
    launch = Launch(compose)
    removal = [call.cli.program, "rm", "--force", "--volumes", "--", name]
    with launch.watched(), if_killed(removal, call.cli.environment()):
        # `compose run` cannot be told to leave a dependency as it is, only to start none.
        if launch.kept:
            compose.record(launch.up())
            launch.await_dependencies(service)
        if launch.kept or call.args.no_deps:
            options.append("--no-deps")
        outcome = None
        try:
            outcome = compose.run("run", *options, "--", service, *call.args.command, compact=None)
        finally:
            # Ending the client leaves its container running, and `--rm` undone.
            if not (outcome and outcome.ok):
                remove(call.engine, name)
    stderr = without_progress(outcome.stderr)
    if outcome.exit_code and f"\n{stderr}".endswith("\n\n"):
        stderr = stderr[:-1]  # Compose prints its empty error message
    return attrs.evolve(outcome, stderr=loader.warnings + stderr)


def _runner(call: DockerCall, loader: Loader) -> ComposeRunner:
    plan = make_plan(call, loader)
    call.notes += loader.chosen.notes(call.args)
    return ComposeRunner(call, loader, plan)
