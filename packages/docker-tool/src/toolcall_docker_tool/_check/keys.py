"""Which parts of a resolved Compose model are safe, key by key. An unlisted key is refused."""

import ipaddress
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._findings import Findings
from .._load.yaml_tree import Node
from .._model import COMPOSE_LABEL

UNKNOWN = "is not a key that is known to be safe"

# A rule yields the offending parts of a key's value: each a reason, and the text (if any) that
# tells it from the key's other findings in the `allow` setting.
Rule = Callable[[Any], Iterator[tuple[str, str]]]
# None accepts any value; a mapping is the shape of a value, or of each item of a list.
Shape = Mapping[str, "Rule | Shape | None"]


def _any(names: str) -> dict[str, None]:
    """Accept any value of these keys."""
    return dict.fromkeys(names.split())


def _never(reason: str) -> Rule:
    """Refuse the key as a whole, unless it is empty or false."""

    def rule(value: Any) -> Iterator[tuple[str, str]]:
        if value:
            yield reason, ""

    return rule


def _only(pattern: str, reason: str) -> Rule:
    """Accept a value, the items of a list or the keys of a mapping if they match."""

    def rule(value: Any) -> Iterator[tuple[str, str]]:
        for item in value if isinstance(value, list | dict) else [value]:
            text = str(item.get("source", item) if isinstance(item, dict) else item or "")
            if text and not re.fullmatch(pattern, text, re.DOTALL):
                yield f"{text} {reason}", text

    return rule


def _each(reason: str) -> Rule:
    """Refuse each item on its own, so that the operator can allow them one by one."""
    return _only("", reason)


def _capabilities(names: list[str]) -> Iterator[tuple[str, str]]:
    # Hardened files drop all, then add back some that Docker and Podman give every container.
    usual = (
        "CHOWN|DAC_OVERRIDE|FOWNER|FSETID|KILL|NET_BIND_SERVICE|SET(FCAP|GID|PCAP|UID)|SYS_CHROOT"
    )
    rule = _only(usual, "is an added capability")
    yield from rule([name.upper().removeprefix("CAP_") for name in names])


def _subnet(subnet: str) -> Iterator[tuple[str, str]]:
    try:
        network = ipaddress.ip_network(subnet, strict=False)
        if network.is_private and not (network.is_loopback or network.is_link_local):
            return
    except ValueError:
        pass
    yield f"{subnet} is no private range, and would take over the host's routes", subnet


_PRIVILEGED = _never("gives the container the host's privileges")
_NAMESPACE = "shares a namespace with the host or another project"
_LABELS = _only(f"(?!{re.escape(COMPOSE_LABEL)}).*", "could pose as another project")
_DEVICE_LIMIT = _never("names a device of the host")
_HOOK = {**_any("command user working_dir environment"), "privileged": _PRIVILEGED}
_GRANT = _any("source target uid gid mode")
_ROLLOUT = _any("parallelism delay failure_action monitor max_failure_ratio order")
_CACHE = "reads or writes a cache outside the engine"

_BUILD: Shape = {
    # The paths are checked by `check_model`.
    **_any("context dockerfile additional_contexts dockerfile_inline args no_cache"),
    **_any("no_cache_filter provenance sbom pull target shm_size extra_hosts tags ulimits"),
    "platforms": None,
    "labels": _LABELS,
    # BuildKit takes "id=TARGET,src=FILE", in which a comma would start a field.
    "secrets": {**_GRANT, **dict.fromkeys(("source", "target"), _only('[^,"]*', "has a comma"))},
    "cache_from": _only(r'[^=,"]*|type=registry,ref=[^=,"]*', _CACHE),
    "cache_to": _only("type=inline", _CACHE),
    "network": _only("default|none", _NAMESPACE),
    "isolation": _only("default", "changes the isolation"),
    "entitlements": _each("gives the build privileges on the host"),
    "privileged": _PRIVILEGED,
    "ssh": _never("hands the host's SSH agent or keys to the build"),
}

SERVICE: Shape = {
    **_any("attach cap_drop command container_name cpu_count cpu_percent cpu_period cpu_quota"),
    **_any("cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset depends_on dns dns_opt"),
    **_any("dns_search domainname entrypoint environment expose extra_hosts group_add hostname"),
    **_any("image init links mac_address mem_limit mem_reservation mem_swappiness memswap_limit"),
    **_any("pids_limit platform profiles pull_policy pull_refresh_after read_only restart scale"),
    **_any("shm_size stdin_open stop_grace_period stop_signal storage_opt tmpfs tty ulimits user"),
    # The engine takes only sysctls of the container's own namespaces.
    **_any("working_dir sysctls"),
    # The first three are gone from the model that runs, and only `watch` uses the last.
    **_any("env_file label_file extends develop"),
    # Checked by `check_model` and `Ownership`.
    **_any("use_api_socket networks"),
    "annotations": _each("is passed to the container runtime on the host"),
    "blkio_config": {
        "weight": None,
        **dict.fromkeys(("weight_device", "device_read_bps", "device_read_iops"), _DEVICE_LIMIT),
        **dict.fromkeys(("device_write_bps", "device_write_iops"), _DEVICE_LIMIT),
    },
    "build": _BUILD,
    "cap_add": _capabilities,
    "cgroup": _only("private", _NAMESPACE),
    "cgroup_parent": _each("is a control group of the host"),
    "configs": _GRANT,
    "credential_spec": _never("reads credentials on the host"),
    "deploy": {
        **_any("mode endpoint_mode replicas labels"),
        "rollback_config": _ROLLOUT,
        "update_config": _ROLLOUT,
        "restart_policy": _any("condition delay max_attempts window"),
        "placement": _any("constraints preferences max_replicas_per_node"),
        "resources": {
            "limits": _any("cpus memory pids"),
            # `devices` is checked by `check_model`.
            "reservations": _any("cpus memory generic_resources devices"),
        },
    },
    "device_cgroup_rules": _each("opens devices of the host"),
    "devices": _each("is a device of the host"),
    "external_links": _each("is a container outside the project"),
    "gpus": _never("uses devices of the host"),
    "healthcheck": _any("disable interval retries test timeout start_period start_interval"),
    "ipc": _only("private|shareable|none|service:.*", _NAMESPACE),
    "isolation": _only("default", "changes the isolation"),
    "labels": _LABELS,
    "logging": {
        "driver": _only("json-file|local|none", "sends logs from the host to another program"),
        "options": _only(
            "max-size|max-file|compress|mode|max-buffer-size|tag|(labels|env)(-regex)?",
            "sends logs from the host to another program",
        ),
    },
    "models": _never("runs a model on the host"),
    "network_mode": _only("none|bridge|default|service:.*", _NAMESPACE),
    "oom_kill_disable": _never("makes the host's processes die first when memory runs out"),
    "oom_score_adj": _only(r"\d+", "makes the host's processes die first when memory runs out"),
    "pid": _only("service:.*", _NAMESPACE),
    "ports": _any("name mode host_ip target published protocol app_protocol"),
    "post_start": _HOOK,
    "pre_start": {**_HOOK, **_any("image per_replica")},
    "pre_stop": _HOOK,
    "privileged": _PRIVILEGED,
    "provider": _never("runs a program on the host"),
    "runtime": _only("runc", "is another runtime on the host"),
    "secrets": _GRANT,
    "security_opt": _only("no-new-privileges([:=]true)?", "loosens the container's confinement"),
    "userns_mode": _each(_NAMESPACE),
    "uts": _each(_NAMESPACE),
    "volumes": {
        # The sources are checked by `check_mounts`.
        **_any("source target read_only consistency"),
        "type": _only("bind|volume|tmpfs|image", "mounts something of the host"),
        "bind": {
            **_any("create_host_path selinux recursive"),
            "propagation": _only("r?private|r?slave", "lets mounts spread to the host"),
        },
        "volume": {**_any("nocopy subpath"), "labels": _LABELS},
        "tmpfs": _any("size mode"),
        "image": _any("subpath"),
    },
    "volumes_from": _only("(?!container:).*", "is a container outside the project"),
}

_DRIVER = "is a driver that reaches the host"
_FILE: Shape = {
    **_any("name file environment labels"),
    "external": _never("belongs to no project"),
    "template_driver": _each(_DRIVER),
}
SECTIONS: dict[str, Shape] = {
    # Whose they are is checked by `Ownership`, and a volume's driver by `check_volume_driver`.
    "volumes": {**_any("name external driver driver_opts"), "labels": _LABELS},
    "networks": {
        **_any("name external internal enable_ipv4 enable_ipv6 attachable"),
        "labels": _LABELS,
        "driver": _only("bridge|overlay", _DRIVER),
        "driver_opts": _only(
            r"com\.docker\.network\.(driver\.mtu|bridge\."
            "(enable_icc|enable_ip_masquerade|host_binding_ipv4))",
            "changes the host's interfaces",
        ),
        "ipam": {
            "driver": _only("default", _DRIVER),
            "config": {**_any("ip_range gateway aux_addresses"), "subnet": _subnet},
            "options": _each("is an option of a driver on the host"),
        },
    },
    "secrets": {**_FILE, "driver": _each(_DRIVER), "driver_opts": _each(_DRIVER)},
    "configs": {**_FILE, "content": None},
}
ATTACHMENT: Shape = {
    **_any("aliases interface_name ipv4_address ipv6_address link_local_ips mac_address"),
    **_any("priority gw_priority"),
    "driver_opts": _each("is an option of a driver on the host"),
}


def unknown_keys(where: str, node: Node, shape: Shape = SERVICE) -> Iterator[tuple[str, Node, str]]:
    """Yield the keys, at any depth of a service as written, that the policy has no ruling on.

    Each comes after its path and the mapping that holds it.
    """
    for entry in node.items:
        for key, item in list(entry.fields.items()):
            if isinstance(rule := shape.get(key), Mapping):
                yield from unknown_keys(f"{where}.{key}", item, rule)
            elif key not in shape and not key.startswith("x-"):
                yield f"{where}.{key}", entry, key


def check_keys(where: str, value: Any, shape: Shape, findings: Findings) -> None:
    """Hold a mapping, or each item of a list, to the rules of its shape."""
    for entry in value if isinstance(value, list) else [value or {}]:
        for key, item in entry.items():
            at = f"{where}.{key}"
            rule = shape.get(key)
            if key not in shape and not key.startswith("x-"):
                findings.add(at, UNKNOWN, at)
            elif isinstance(rule, Mapping):
                check_keys(at, item, rule, findings)
            elif rule is not None:
                for reason, detail in rule(item):
                    findings.add(at, reason, f"{at}={detail}" if detail else at)
