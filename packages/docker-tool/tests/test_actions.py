"""Each action, on a real engine."""

import json
import subprocess
import threading

import pytest

from toolcall_spi import Context, ToolExecutionError
from toolcall_spi.testing import check_tool


def test_build_up_exec_logs_wait_down(project, engine):
    project.write("Dockerfile", "FROM IMAGE\nARG GREETING\nRUN echo $GREETING > /tmp/index.html\n")
    project.write(
        "compose.yml",
        """
        services:
          app:
            build: .
            init: true
            command: [sh, -c, "httpd -p 80 -h /tmp; echo serving; touch /up; until [ -e /stop ];
              do sleep 0.1; done; exit 7"]
            healthcheck: {test: [CMD, test, -e, /up], interval: 100ms}
        """,
    )
    name = project.root.name
    built = project.ok("compose_build", service="app", build_args={"GREETING": "hello"})
    assert " Built\n" in built["stderr"]
    assert "Step" not in built["stdout"]
    up = project.ok("compose_up", wait=True)
    assert up["state"] == "service_started"
    assert up["stderr"] == f"Network {name}_default Created\nContainer {name}-app-1 Healthy\n"
    assert up["notes"] == ["Compose files: ./compose.yml."]
    assert project.sh("wget -qO- http://localhost/") == {
        "stdout": "hello\n",
        "stderr": "",
        "exit_code": 0,
        "success": True,
        "timed_out": False,
        "state": "command_completed",
    }
    assert "serving" in project.ok("compose_logs", service="app")["stdout"]
    project.sh("(sleep 0.5; touch /stop) >/dev/null 2>&1 &")
    waited = project.call("compose_wait", service="app")
    assert (waited["exit_code"], waited["success"]) == (7, False)
    project.ok("compose_down")
    assert not engine("ps", "-qa", f"--filter=name={name}").stdout
    assert not engine("network", "ls", "-q", f"--filter=name={name}").stdout


def test_list_stop_start_restart(project, engine):
    project.service("stop_grace_period: 1s")
    project.ok("compose_up")
    name = f"{project.root.name}-app-1"

    def started():
        return engine("inspect", "-f", "{{.State.Running}} {{.State.StartedAt}}", name).stdout

    assert project.ok("stop", container=name)["stdout"] == f"{name}\n"
    assert f"{name} | app | Exited" in project.ok("list")["stdout"]
    assert "not running" in project.refusal("compose_exec", service="app", command=["true"])
    project.ok("start", container=name)
    before = started()
    project.ok("restart", container=engine("ps", "-q", f"--filter=name={name}").stdout.strip())
    assert before.startswith("true")
    assert started() > before


@pytest.mark.parametrize("code", [0, 3])
def test_wait_gives_the_code_of_a_service_that_has_already_exited(project, engine, code):
    project.write(
        "compose.yml", f"services: {{job: {{image: IMAGE, command: sh -c 'exit {code}'}}}}"
    )
    assert "has no container" in project.refusal("compose_wait", service="job")
    project.ok("compose_up")
    engine("wait", f"{project.root.name}-job-1")
    result = project.call("compose_wait", service="job")
    assert (result["exit_code"], result["success"]) == (code, code == 0)


def test_wait_does_not_take_a_container_that_never_started_for_a_success(project):
    project.service("entrypoint: [/missing], user: nobody-at-all")
    assert not project.call("compose_up")["success"]
    assert "never started" in project.refusal("compose_wait", service="app")


def test_run_takes_environment_user_and_flags_as_text(project, engine):
    project.service("environment: {FROM_FILE: '${COLOUR}'}")
    value = "a \"b\" \\n $HOME ${X} 'c' # é😀\nnext"
    result = project.sh(
        'echo "$FROM_FILE|$COLOUR|$(id -u)"; echo oops >&2; exit 4',
        "compose_run",
        environment={"COLOUR": value},
        user="1234",
    )
    assert (result["stdout"], result["stderr"]) == (f"{value}|{value}|1234\n", "oops\n")
    assert result["exit_code"] == 4
    echoed = project.ok("compose_run", service="app", command=["echo", "--privileged", "-v"])
    assert echoed["stdout"] == "--privileged -v\n"
    assert not engine(
        "ps", "-qa", f"--filter=label=com.docker.compose.project={project.root.name}"
    ).stdout


def test_exec_takes_environment_user_and_flags_as_text(project):
    project.service("working_dir: /tmp")
    project.ok("compose_up")
    result = project.sh("echo $A $(id -u) $PWD; cat", environment={"A": "b"}, user="12:34")
    assert result["stdout"] == "b 12 /tmp\n"
    assert not project.call("compose_exec", service="app", command=["--help"])["success"]
    unsplit = project.call("compose_exec", service="app", command=["ls -l"])
    assert "one word each" in str(unsplit["notes"])


def test_run_can_rebuild_first(project):
    project.write("compose.yml", "services: {app: {build: .}}")
    for word in ("one", "two"):
        project.write("Dockerfile", f'FROM IMAGE\nCMD ["echo", "{word}"]\n')
        assert project.ok("compose_run", service="app", build=True)["stdout"] == f"{word}\n"


def test_a_failing_build_keeps_the_failing_step_alone_and_whole(project):
    project.write("compose.yml", "services: {app: {build: .}}")
    project.write("Dockerfile", "FROM IMAGE\nRUN echo chatter\nRUN seq 1000 1050; exit 9\n")
    result = project.call("compose_build", service="app")
    text = result["stdout"] + result["stderr"]
    assert not result["success"]
    assert all(str(number) in text for number in range(1000, 1051))
    assert "exit 9" in text
    assert "chatter" not in text


def test_named_volumes_survive_down(project):
    project.service("volumes: [data:/data]", "volumes: {data: {}}")
    project.ok("compose_up")
    project.sh("echo kept > /data/file")
    project.ok("compose_down")
    project.configure()
    project.ok("compose_up")
    assert project.sh("cat /data/file")["stdout"] == "kept\n"


def test_env_file_replaces_the_default_and_environment_wins(project):
    project.service("environment: {X: '${A-none} ${B-none} ${C-none}', DIR: '${PWD}'}")
    project.write(".env", "A=default\nC=from-${A}")
    project.write("sub/other.env", "B=other")

    def variables(**args):
        return project.model(**args)["services"]["app"]["environment"]

    assert variables() == {"X": "default none from-default", "DIR": "."}
    assert variables(env_file=["sub/other.env"])["X"] == "none other none"
    assert variables(environment={"A": "given"})["X"] == "given none from-given"
    assert variables(working_directory="sub")["DIR"] == "./sub"
    project.write(".env", "A=changed")
    assert variables()["X"] == "changed none none"


def test_working_directory_does_what_running_compose_from_there_does(project, engine):
    project.service("environment: {X: '${A}', DIR: '${PWD}'}, volumes: ['./data:/data']")
    project.write(".env", "A=root")
    project.write("sub/.env", "A=sub")
    script = "cd sub && docker compose -f ../compose.yml config --format=json"
    bare = subprocess.check_output(["sh", "-c", script], cwd=project.root, text=True)
    theirs = json.loads(bare.replace(str(project.root), "."))["services"]["app"]
    ours = project.model(compose_file="compose.yml", working_directory="sub")["services"]["app"]
    assert ours["environment"] == theirs["environment"] == {"X": "root", "DIR": "./sub"}
    assert ours["volumes"] == theirs["volumes"]
    args = {"service": "app", "command": ["pwd"], "working_directory": "/app"}
    assert '"workdir"' in project.refusal("compose_exec", **args)


def test_dollar_signs_and_other_scripts_reach_the_container_intact(project):
    project.service(
        """environment: {A: 'x$$HOME $$$$ $${B}', B: "日本😀\\u2028\\x85", C: no, D: 010}"""
    )
    result = project.sh('printf "%s|" "$A" "$B" "$C"', "compose_run")
    assert result["stdout"] == "x$HOME $$ ${B}|日本😀\u2028\x85|no|"


def test_a_service_under_a_profile_runs_only_when_named(project, engine):
    project.write(
        "compose.yml",
        """
        services:
          app: {image: IMAGE, init: true, command: sleep 600}
          tool: {image: IMAGE, init: true, command: sleep 600, profiles: [tools]}
        """,
    )
    assert "tool" not in project.ok("compose_up")["stderr"]
    assert project.ok("compose_up", service="tool")["stderr"].endswith("-tool-1 Started\n")
    assert 'no service "nope". It has: app, tool' in project.refusal(service="nope")
    project.ok("compose_down")
    assert not engine("ps", "-qa", f"--filter=name={project.root.name}").stdout


def test_down_leaves_the_services_of_another_file(project):
    project.service()
    project.write("more.yml", "services: {more: {image: IMAGE, init: true, command: sleep 600}}")
    project.ok("compose_up")
    project.ok("compose_up", compose_file="more.yml")
    project.ok("compose_down", compose_file="more.yml")
    assert "-more-" not in project.ok("list")["stdout"]
    assert project.sh("true")["success"]


def test_down_runs_pre_stop_hooks(project, engine):
    project.service("volumes: ['./out:/out'], pre_stop: [{command: touch /out/stopped}]")
    project.ok("compose_up")
    project.ok("compose_down")
    assert (project.root / "out/stopped").exists()
    assert not engine("network", "ls", "-q", f"--filter=name={project.root.name}").stdout


def test_logs_can_be_limited(project):
    project.write("compose.yml", "services: {app: {image: IMAGE, command: seq 5000}}")
    project.ok("compose_up")
    project.ok("compose_wait", service="app")
    assert project.ok("compose_logs", tail=1)["stdout"] == "app-1  | 5000\n"
    project.configure(max_output_length=500)
    logs = project.ok("compose_logs")["stdout"]
    assert len(logs) <= 500
    assert "omitted" in logs
    assert logs.endswith("5000\n")


def test_a_long_config_stays_valid_json(project):
    services = {f"s{n}": {"image": "x", "labels": {"a": "b" * 300}} for n in range(4)}
    project.write("compose.yml", json.dumps({"services": services}))
    for limit in (200, 1000):
        project.configure(max_output_length=limit)
        assert "pass 'service'" in json.dumps(project.model())
    assert project.model(service="s1")["services"]["s1"]["labels"] == {"a": "b" * 300}


def test_an_invalid_file_is_a_result_with_composes_reason(project):
    project.service("ports: [nonsense]")
    result = project.call("compose_up")
    assert (result["success"], result["state"]) == (False, "command_completed")
    assert "nonsense" in result["stderr"]


def test_a_timeout_ends_the_execd_processes_and_no_others(project):
    project.service("user: '1234'")
    project.ok("compose_up")
    for script in ("exec sleep 120", "env -i sleep 120 & setsid sleep 120 & wait"):
        result = project.timed_out("compose_exec", ["sh", "-c", f"echo begun; {script}"])
        assert result["timed_out"]
        assert (result["state"], result["success"]) == ("timed_out", False)
        assert result["exit_code"] != 0
        assert "restarted" not in str(result["notes"])
    processes = project.sh("ps")["stdout"]
    assert "sleep 120" not in processes
    assert "sleep 600" in processes


def test_a_timeout_restarts_a_container_that_has_no_shell(project):
    project.service()
    project.ok("compose_up")
    project.sh("rm /bin/sh")
    result = project.timed_out("compose_exec", ["busybox", "sh", "-c", "echo begun; sleep 120"])
    assert "restarted" in str(result["notes"])
    assert "sleep 120" not in project.ok("compose_exec", service="app", command=["ps"])["stdout"]


def test_a_timeout_removes_the_one_off_container(project):
    project.service()
    script = "trap '' TERM INT; echo begun; sleep 120"
    assert project.timed_out("compose_run", ["sh", "-c", script])["timed_out"]
    assert not project.containers()


def test_a_timeout_is_capped_by_the_operators(project):
    project.service()
    project.ok("compose_up")
    project.configure(max_timeout=1)
    assert "after 1 s" in str(project.call("compose_wait", service="app", timeout=100)["notes"])
    assert project.containers()["app"]["State"]["Running"]


@pytest.mark.parametrize("action", ["compose_run", "compose_exec"])
def test_cancelling_ends_the_command(project, engine, action):
    project.service("volumes: ['./out:/out']")
    project.ok("compose_up")
    context = Context()
    (project.root / "out").chmod(0o777)

    def cancel_once_begun():
        project.until((project.root / "out/begun").exists)
        context.cancel()

    threading.Thread(target=cancel_once_begun).start()
    command = ["sh", "-c", "touch /out/begun; sleep 120"]
    with pytest.raises(ToolExecutionError, match="cancelled"):
        project.call(action, context, service="app", command=command, user="1234")
    label = f"--filter=label=com.docker.compose.project={project.root.name}"
    assert len(engine("ps", "-qa", label).stdout.split()) == 1
    assert "sleep 120" not in project.sh("ps")["stdout"]


def test_the_tool_keeps_the_contract(project):
    project.service()
    config = {"action": "compose_config", "compose_file": "compose.yml", "environment": {"A": "b"}}
    check_tool(project.box, {"action": "list", "timeout": 60}, config)
