"""Have Compose resolve a call's files into one model, and write that model out to be run."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import attrs

from toolcall_spi import InvalidToolCallError

from ._arguments import Arguments
from ._client import Client, Unfinished, flags
from ._findings import Findings
from ._output import tidy_warnings
from ._stage import Scope, Stage

Model = dict[str, Any]
"""Compose's canonical JSON form of a project, with each `$` standing for itself."""

_CACHED_MODELS = 16


def map_strings(value: Any, change: Callable[[str], str], *, keys: bool = True) -> Any:
    """Return JSON data with each string changed."""
    if isinstance(value, dict):
        return {
            change(key) if keys else key: map_strings(item, change, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [map_strings(item, change, keys=keys) for item in value]
    return change(value) if isinstance(value, str) else value


class Loader:
    """Loads the model of one call. `cache` outlives the call, and is keyed by all the inputs."""

    def __init__(
        self,
        args: Arguments,
        client: Client,
        findings: Findings,
        scratch: str,
        cache: MutableMapping[bytes, tuple[str, str]],
    ) -> None:
        files = findings.files
        self._args = args
        self._client = client
        self._findings = findings
        self._scratch = scratch
        self._cache = cache
        self.file = files.argument("compose_file", args.compose_file or "")
        self.folder = os.path.dirname(self.file)
        self._files = [
            self.file,
            *(files.argument("override_files", f) for f in args.override_files),
        ]
        self._env_files = [files.argument("env_file", path) for path in args.env_file]
        self._pwd = files.argument("working_directory", args.working_directory or self.folder)
        self._stage = Stage(f"{scratch}/files", findings, self._interpolate)
        self.warnings = ""

    def load(self) -> Model:
        """Return the model, with the call's service in it even if its profile is not active."""
        stage = self._stage
        try:
            default = f"{self.folder}/.env"
            paths = self._env_files or ([default] if os.path.isfile(default) else [])
            given = self._args.environment
            env_files = [stage.env_file("env_file", path, given) for path in paths]
            scope = (stage.variables_file(given), *env_files)
            copies = [
                stage.compose_file("compose_file", f, self.folder, scope) for f in self._files
            ]
            present = [copy for copy in copies if copy]
        finally:
            root = self._findings.files.root
            self._client.env_files += [os.path.relpath(p, root) for p in stage.env_files]
            for (section, _), value in stage.variables.items():
                self._client.variables.append((section, value))  # "secrets" is a secret's name
        if not present:
            self._findings.refuse()
        model, self.warnings = self._config(present, scope)
        service = self._args.service
        if service and service not in model["services"]:
            model, self.warnings = self._config(present, scope, "--profile=*")
        self._learn_secrets(model)
        return model

    def write(self, model: Model) -> tuple[list[str], dict[str, str]]:
        """Store a checked model. Return the flags and variables that make Compose run just that."""
        model = map_strings(model, lambda text: text.replace("$", "$$"), keys=False)
        # No env file is given, as a builder would inherit LD_PRELOAD and the like from it.
        env = {"COMPOSE_MENU": "0"}
        if self._args.service:
            env["COMPOSE_IGNORE_ORPHANS"] = "1"  # the other services are only left out
        for section in ("secrets", "configs"):
            for name, entry in model.get(section, {}).items():
                if "environment" in entry:
                    entry["environment"] = variable = f"TOOLCALL_VALUE_{len(env)}"
                    env[variable] = self._stage.variables.get((section, name), "")
        # Compose would fill these in from the client's own environment.
        private = {*env, *self._client.environment()}
        for service in model["services"].values():
            for table in (service.get("environment", {}), service.get("build", {}).get("args", {})):
                for name in [name for name in private if table.get(name, "") is None]:
                    del table[name]
        # The containers' label then ends in the file that they came from, as it does by hand.
        path = f"{self._scratch}/model{self.file}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.write(_UNPRINTABLE.sub(_escape, json.dumps(model, ensure_ascii=False, indent=0)))
        return [f"--file={path}", f"--project-directory={self.folder}"], env

    def _interpolate(self, text: str, scope: Scope) -> str:
        document = json.dumps({"name": "x", "services": {}, "x-text": text}, ensure_ascii=False)
        probe = self._stage.write("/probe", _UNPRINTABLE.sub(_escape, document).encode())
        return str(self._config([probe], scope)[0]["x-text"])

    def _config(self, copies: list[str], scope: Scope, *options: str) -> tuple[Model, str]:
        stage = self._stage
        argv = [
            *("compose", "--ansi=never", *options, *flags("--file", copies)),
            *(f"--project-directory={stage.directory(self.folder)}", *flags("--env-file", scope)),
            *("config", "--format=json"),
        ]
        env = self._client.environment(interpolating=True) | {"PWD": self._pwd}
        inputs = repr((argv, env, stage.contents)).replace(self._scratch, "")
        key = hashlib.sha256(inputs.encode()).digest()
        if (answer := self._cache.get(key)) is None:
            outcome = self._client.attempt(*argv, env=env)
            stderr = tidy_warnings(stage.original(outcome.stderr))
            if not outcome.ok:
                raise Unfinished(attrs.evolve(outcome, stdout="", stderr=stderr))
            if len(self._cache) >= _CACHED_MODELS:
                self._cache.clear()
            answer = self._cache[key] = (stage.original(outcome.stdout), stderr)
        model = map_strings(json.loads(answer[0]), lambda text: text.replace("$$", "$"))
        model.setdefault("services", {})
        return model, answer[1]

    def _learn_secrets(self, model: Model) -> None:
        files = self._findings.files
        for service in model["services"].values():
            for table in (service.get("environment", {}), service.get("build", {}).get("args", {})):
                self._client.variables += [item for item in table.items() if item[1]]
        for entry in model.get("secrets", {}).values():
            real = files.resolve(entry.get("file", ""))
            if real and os.path.isfile(real) and os.path.getsize(real) < 65536:
                text = (files.read(real) or b"").decode(errors="replace")
                self._client.variables.append(("SECRET", text.strip()))


# YAML takes these only as escapes, and has no surrogate pairs, so ensure_ascii will not do.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def _escape(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def image_of(model: Model, name: str) -> str:
    """Return the image that a service runs."""
    return str(model["services"][name].get("image", f"{model['name']}-{name}"))


def select(model: Model, names: Iterable[str], *, building: bool = False) -> Model:
    """Return only these services, those that they bring with them, and what all of those use."""
    services = model["services"]
    pending = list(names)
    for name in pending:
        if name not in services:
            known = ", ".join(sorted(services)[:50]) or "none"
            raise InvalidToolCallError(
                f'The Compose file has no service "{name}". It has: {known}.'
            )
    kept: dict[str, Any] = {}
    while pending:
        if (name := pending.pop()) in kept or name not in services:
            continue
        # Compose lists links, volumes_from and `service:` modes under depends_on too.
        service = kept[name] = {k: v for k, v in services[name].items() if k not in _INLINED}
        if building:
            kept[name] = service = {k: v for k, v in service.items() if k in _FOR_BUILD}
        needs = {n: how for n, how in service.pop("depends_on", {}).items() if n in services}
        if needs:
            service["depends_on"] = needs
        contexts = service.get("build", {}).get("additional_contexts", {}).values()
        pending += [*needs, *(c[8:] for c in contexts if c.startswith("service:"))]

    used: dict[str, set[str]] = {"networks": set(), "volumes": set()}
    used |= {"secrets": set(), "configs": set()}
    for service in kept.values():
        for part in (service, service.get("build", {})):
            used["networks"].update(part.get("networks", ()))
            for section in ("volumes", "secrets", "configs"):
                used[section].update(entry.get("source") for entry in part.get(section, ()))
    selected = {"name": model["name"], "services": dict(sorted(kept.items()))}
    for section, keys in used.items():
        if entries := {k: v for k, v in model.get(section, {}).items() if k in keys}:
            selected[section] = entries
    if "models" in model and any("models" in service for service in kept.values()):
        selected["models"] = model["models"]
    return selected


_INLINED = ("env_file", "label_file", "extends", "develop", "profiles")
_FOR_BUILD = ("build", "image", "platform")
