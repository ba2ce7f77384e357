"""What reaches the host is refused, and each refusal's own entry in `allow` lifts it."""
# ruff: noqa: E501

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from toolcall_docker_tool._check import keys as policy
from toolcall_docker_tool._files import ProjectFiles
from toolcall_docker_tool._findings import Allowances, Findings
from toolcall_safe_path import Workspace

EVERYDAY = Path(__file__).parent / "everyday"

# The keys of the service `app`, top-level keys, and the entry that allows them.
VOLUME = "volumes: [data:/data]"
REFUSED = [
    ("privileged: true", "", "services.app.privileged"),
    ("cap_add: [cap_sys_admin]", "", "services.app.cap_add=SYS_ADMIN"),
    ("pid: host", "", "services.app.pid=host"),
    ("pid: 'container:other'", "", "services.app.pid=container:other"),
    ("ipc: 'container:other'", "", "services.app.ipc=container:other"),
    ("uts: host", "", "services.app.uts=host"),
    ("userns_mode: host", "", "services.app.userns_mode=host"),
    ("cgroup: host", "", "services.app.cgroup=host"),
    ("cgroup_parent: /x", "", "services.app.cgroup_parent=/x"),
    ("network_mode: host", "", "services.app.network_mode=host"),
    ("network_mode: other_default", "", "services.app.network_mode=other_default"),
    ("network_mode: 'container:x'", "", "services.app.network_mode=container:x"),
    ("devices: ['/dev/fake:/dev/x']", "", "services.app.devices=/dev/fake"),
    ("device_cgroup_rules: ['b 1:1 r']", "", "services.app.device_cgroup_rules=b 1:1 r"),
    ("gpus: all", "", "services.app.gpus"),
    ("deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}", "", "services.app.gpus"),
    ("security_opt: ['seccomp=unconfined']", "", "services.app.security_opt=seccomp=unconfined"),
    ("runtime: other", "", "services.app.runtime=other"),
    ("annotations: {a: b}", "", "services.app.annotations=a"),
    ("use_api_socket: true", "", "path=/var/run/docker.sock"),
    ("provider: {type: some-program}", "", "services.app.provider"),
    ("models: [m]", "models: {m: {model: x}}", "services.app.models"),
    ("credential_spec: {file: x}", "", "services.app.credential_spec"),
    ("post_start: [{command: x, privileged: true}]", "", "services.app.post_start.privileged"),
    ("pre_stop: [{command: x, privileged: true}]", "", "services.app.pre_stop.privileged"),
    ("volumes_from: ['container:x']", "", "services.app.volumes_from=container:x"),
    ("external_links: [x]", "", "services.app.external_links=x"),
    ("logging: {driver: syslog}", "", "services.app.logging.driver=syslog"),
    ("oom_score_adj: -500", "", "services.app.oom_score_adj=-500"),
    ("labels: {com.docker.compose.project: x}", "", "services.app.labels=com.docker.compose.project"),
    ("volumes: ['OUTSIDE:/x']", "", "path=OUTSIDE"),
    ("volumes: ['../../outside:/x:ro']", "", "path=OUTSIDE:ro"),
    ("volumes: ['./link:/x']", "", "path=OUTSIDE"),
    ("volumes: ['./link/new/deeper:/x']", "", "path=OUTSIDE/new/deeper"),
    ("volumes: ['./dangling:/x']", "", "path=OUTSIDE/absent"),
    ("volumes: ['./.vscode:/x']", "", "path=./.vscode"),
    ("volumes: [data:/x]", "volumes: {data: {driver_opts: {type: none, o: bind, device: '${PWD}'}}}", "path=."),
    ("volumes: ['.:/x:rshared']", "", "services.app.volumes.bind.propagation=rshared"),
    (VOLUME, "volumes: {data: {driver_opts: {type: none, o: bind, device: OUTSIDE}}}", "path=OUTSIDE"),
    (VOLUME, "volumes: {data: {driver_opts: {type: ext4, device: /dev/fake}}}", "device=/dev/fake"),
    (VOLUME, "volumes: {data: {driver_opts: {type: overlay, o: 'lowerdir=OUTSIDE', device: x}}}", "device=x"),
    (VOLUME, "volumes: {data: {driver: plugin}}", "driver=plugin"),
    ("secrets: [s]", "secrets: {s: {file: link/vars}}", "path=OUTSIDE/vars:ro"),
    ("configs: [c]", "configs: {c: {file: OUTSIDE/vars}}", "path=OUTSIDE/vars:ro"),
    ("networks: [n]", "networks: {n: {driver: macvlan}}", "networks.n.driver=macvlan"),
    ("networks: [n]", "networks: {n: {ipam: {config: [{subnet: 8.0.0.0/8}]}}}", "networks.n.ipam.config.subnet=8.0.0.0/8"),
    ("networks: [n]", "networks: {n: {driver_opts: {com.docker.network.bridge.name: x}}}", "networks.n.driver_opts=com.docker.network.bridge.name"),
    ("build: link", "", "path=OUTSIDE:ro"),
    ("build: 'https://git.invalid/x.git'", "", "services.app.build.context=https://git.invalid/x.git"),
    ("build: {dockerfile: link/vars}", "", "path=OUTSIDE/vars:ro"),
    ("build: {dockerfile: OUTSIDE/vars}", "", "path=OUTSIDE/vars:ro"),
    ("build: ignoring", "", "path=OUTSIDE/vars:ro"),
    ("build: {additional_contexts: {x: OUTSIDE}}", "", "path=OUTSIDE:ro"),
    ("build: {additional_contexts: {x: 'oci-layout://x'}}", "", "services.app.build.additional_contexts=oci-layout://x"),
    ("build: {ssh: [default]}", "", "services.app.build.ssh"),
    ("build: {secrets: [s]}", "secrets: {s: {file: OUTSIDE/vars}}", "path=OUTSIDE/vars:ro"),
    ("build: {cache_to: ['type=local,dest=x']}", "", "services.app.build.cache_to=type=local,dest=x"),
    ("build: {cache_from: ['type=local,src=x']}", "", "services.app.build.cache_from=type=local,src=x"),
    ("build: {network: host}", "", "services.app.build.network=host"),
    ("build: {privileged: true}", "", "services.app.build.privileged"),
    ("build: {entitlements: [network.host]}", "", "services.app.build.entitlements=network.host"),
]  # fmt: skip


def permits(text):
    return [json.loads(permit) for permit in re.findall(r'\[allow: (".*")\]', text)]


@pytest.mark.parametrize(("keys", "top", "permit"), REFUSED)
def test_a_route_to_the_host_is_refused_until_allowed(project, outside, keys, top, permit):
    permit = permit.replace("OUTSIDE", str(outside))
    (project.root / "link").symlink_to(outside)
    (project.root / "dangling").symlink_to(outside / "absent")
    project.write(".git/config", "")
    (project.root / "ignoring").mkdir()
    (project.root / "ignoring/.dockerignore").symlink_to(outside / "vars")
    project.service(keys, top)
    # Seen through compose_config first, so that a hole in the policy would start nothing.
    assert permits(project.ok("compose_config")["stderr"]) == [permit]
    assert permits(project.refusal()) == [permit]
    project.configure(allow=[permit])
    assert "refused" not in project.ok("compose_config")["stderr"]


@pytest.mark.parametrize(
    ("keys", "top", "reason"),
    [
        (VOLUME, "volumes: {data: {name: OUTSIDE}}", "not a valid name"),
        ("networks: [n]", "networks: {n: {name: 'container:x'}}", "not a valid name"),
        ("build: {context: '$${\"..\"}'}", "", "template"),
        ("build: {secrets: [{source: s, target: 'a,src=x'}]}", "secrets: {s: {file: x}}", "comma"),
        ("volumes: [{type: bind, source: './a:/b', target: /c}]", "", "colon"),
    ],
)
def test_text_that_the_engine_or_builder_would_parse_again_is_refused(project, keys, top, reason):
    project.service(keys, top)
    assert reason in project.refusal()


def test_all_findings_come_at_once_and_allow_lifts_one_at_a_time(project, outside):
    project.service(
        "cap_add: [NET_RAW, NET_ADMIN], env_file: OUTSIDE/vars, volumes: ['OUTSIDE:/x']"
    )
    expected = [
        f"path={outside}/vars:ro",
        "services.app.cap_add=NET_RAW",
        "services.app.cap_add=NET_ADMIN",
        f"path={outside}",
    ]
    assert permits(project.refusal()) == expected
    project.configure(allow=[*expected[:2], f"path={outside}:ro"])
    assert permits(project.refusal()) == expected[2:]
    project.configure(allow=expected)
    project.ok("compose_up")
    assert project.sh("echo $FROM_FAR; ls /x/vars")["stdout"] == "CANARY\n/x/vars\n"


@pytest.mark.parametrize(
    "keys",
    [
        "volumes: ['OUTSIDE/${DB_PASSWORD}:/x']",
        "cgroup_parent: '${PWD}/a'",
        f"runtime: {'x' * 2000}",
    ],
)
def test_an_entry_that_masking_or_cutting_would_spoil_still_works(project, keys):
    project.write(".env", "DB_PASSWORD=yellow-lemon-7")
    project.service(keys)
    report = project.ok("compose_config")["stderr"]
    [entry] = permits(report)
    assert "lemon" not in report
    project.configure(allow=[entry])
    assert "refused" not in project.ok("compose_config")["stderr"]
    project.service(keys.replace("/", "/other/", 1).replace("xx", "y", 1))
    assert "refused" in project.ok("compose_config")["stderr"]


@pytest.mark.parametrize(
    ("keys", "setting", "adjusted", "written"),
    [
        ("cap_add: [SYS_NICE, CHOWN]", "CapAdd", "CHOWN", "SYS_NICE"),
        ("ipc: host", "IpcMode", "private", "host"),
    ],
)
def test_a_habit_is_adjusted_until_allowed(project, keys, setting, adjusted, written):
    project.service(keys)
    [entry] = permits(project.notes("compose_up"))
    actual = str(project.containers()["app"]["HostConfig"][setting])
    assert written not in actual
    assert adjusted in actual or actual == "shareable"
    project.configure(allow=[entry])
    assert not permits(project.notes("compose_config"))
    assert "refused" not in project.ok("compose_config")["stderr"]


def test_only_what_the_call_can_start_is_checked(project):
    project.write(
        "compose.yml",
        """
        services:
          app: {image: IMAGE, command: 'true'}
          debug: {image: IMAGE, profiles: [debug], volumes: ['OUTSIDE:/x']}
          via: {image: IMAGE, profiles: [debug], volumes_from: [debug]}
        volumes: {unused: {driver: plugin}}
        """,
    )
    project.ok("compose_up")
    assert "services.debug.volumes" in project.refusal("compose_run", service="debug")
    assert "services.debug.volumes" in project.refusal(service="via")
    project.write(".env", "COMPOSE_PROFILES=debug")
    assert "services.debug.volumes" in project.refusal()


def test_a_socket_in_the_project_is_refused(project, monkeypatch):
    monkeypatch.chdir(project.root)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("engine.sock")
    project.service("volumes: ['./engine.sock:/s:ro']")
    assert "socket" in project.refusal()
    project.service("volumes: ['.:/app']")
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{project.root}/engine.sock")
        assert ProjectFiles(Workspace(project.root)).reaches_engine(str(project.root))


def test_an_unknown_key_fails_closed(project):
    project.service("teleport: true, x-mine: 1", "jobs: {}\nx-mine: 1")
    assert permits(project.refusal()) == ["jobs", "services.app.teleport"]
    findings = Findings(Allowances((), str(project.root), str))
    service = {"deploy": {"resources": {"limits": {"future": 1}}}}
    policy.check_keys("services.app", service, policy.SERVICE, findings)
    assert permits(findings.report()) == ["services.app.deploy.resources.limits.future"]


def test_an_unknown_key_at_any_depth_is_kept_from_compose(project):
    # Newer versions of Compose know this key, and read the file while they load the model.
    project.service("pre_start: [{command: x, env_file: OUTSIDE/broken}], build: {future: 1}")
    refusal = project.refusal("compose_config")
    assert permits(refusal) == ["services.app.pre_start.env_file", "services.app.build.future"]
    assert "CANARY" not in refusal


def test_the_policy_rules_on_every_key_of_the_installed_composes_schema(engine):
    plugins = json.loads(engine("info", "--format={{json .ClientInfo.Plugins}}").stdout)
    [path] = [plugin["Path"] for plugin in plugins if plugin["Name"] == "compose"]
    program = Path(path).read_bytes()
    start = program.rindex(b"{", 0, program.index(b'"title": "Compose Specification"'))
    schema, _ = json.JSONDecoder().raw_decode(program[start:][:500_000].decode(errors="replace"))
    definitions = schema.get("$defs") or schema["definitions"]

    def properties(node):
        found = dict(node.get("properties", {}))
        more = [*node.get("oneOf", ()), *node.get("allOf", ()), *filter(None, [node.get("items")])]
        if "$ref" in node:
            more.append(definitions[node["$ref"].rpartition("/")[2]])
        for other in more:
            found |= properties(other)
        return found

    def unknown(where, node, shape):
        for key, child in properties(node).items():
            if key not in shape:
                yield f"{where}.{key}"
            elif isinstance(shape[key], dict):
                yield from unknown(f"{where}.{key}", child, shape[key])

    shapes = {"services": policy.SERVICE, **policy.SECTIONS}
    assert not [k for name, s in shapes.items() for k in unknown(name, definitions[name[:-1]], s)]


@pytest.mark.parametrize("name", sorted(path.name for path in EVERYDAY.glob("*.yml")))
def test_an_everyday_file_passes_and_means_what_it_means_to_compose(project, name):
    shutil.copytree(EVERYDAY, project.root, dirs_exist_ok=True)
    (project.root / "variables").rename(project.root / ".env")
    result = project.ok("compose_config", compose_file=name)
    assert "refused" not in result["stderr"]
    env = {k: v for k, v in os.environ.items() if k in ("PATH", "HOME") or k.startswith("DOCKER_")}
    argv = ["docker", "compose", "-f", name, "config", "--format=json"]
    env["PWD"] = str(project.root)
    bare = subprocess.run(
        argv, cwd=project.root, env=env, capture_output=True, text=True, check=True
    )
    expected = json.loads(bare.stdout.replace(str(project.root), ".").replace("$$", "$"))
    for service in expected["services"].values():
        for key in [key for key, value in service.items() if value is None]:
            del service[key]

    def same(ours, theirs):
        if isinstance(ours, dict):
            return ours.keys() == theirs.keys() and all(same(ours[k], theirs[k]) for k in ours)
        return ours == theirs or "***MASKED***" in str(ours)

    assert same(json.loads(result["stdout"]), expected), (result["stdout"], expected)
