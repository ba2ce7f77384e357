"""Copy a Compose project's files to a private folder, so that Compose reads nothing else.

Compose follows `include`, `extends`, `env_file` and `label_file` to any file or URL while it loads
a model, and quotes what it finds. Here each such reference is checked, read through safe-path and
replaced by the path of a copy. The copies mirror the project's layout, so relative paths keep their
meaning, and the prefix is taken off what Compose prints. That needs no sandbox, and a file that is
swapped meanwhile is never seen.
"""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from toolcall_spi import InvalidToolCallError

from .._check.keys import UNKNOWN, unknown_keys
from .._check.paths import check_path
from .._files import ProjectFiles
from .._findings import Findings
from . import yaml_tree
from .yaml_tree import Node

MAX_FILES = 500
MAX_BYTES = 32_000_000
_TOP_LEVEL = {"version", "name", "include", "services", "models"}
_RESOURCES = {"networks", "volumes", "secrets", "configs"}
_REMOTE = re.compile(r"[A-Za-z][\w+.-]*://|git@|github\.com/|[\w.-]+@[\w.-]+:")

Scope = tuple[str, ...]
"""The copies of the env files that variables come from; a later one wins."""


class Stage:
    """The copies for one call.

    Args:
        folder: Where the copies go.
        findings: Gets each reference that is refused. It is left out of the copy.
        interpolate: Has Compose expand the variables in a text.

    Attributes:
        contents: What each copy holds, by its path.
        sources: The real path of each file that was read.
        env_files: Those of them that are env or label files in the project.
        services: Each service as the files spell it, once for each file that does.
        variables: The value of each secret and config that names a variable, by section and key.
    """

    def __init__(
        self,
        folder: str,
        files: ProjectFiles,
        findings: Findings,
        interpolate: Callable[[str, Scope], str],
    ) -> None:
        self._folder = folder
        self._files = files
        self._findings = findings
        self._interpolate = interpolate
        self._marks = re.compile(f"{re.escape(folder)}|~copy[0-9]+~")
        self._copies: dict[tuple[object, ...], str] = {}
        self._including: list[str] = []
        self._size = 0
        self.contents: dict[str, bytes] = {}
        self.sources: set[str] = set()
        self.env_files: list[str] = []
        self.services: dict[str, list[Node]] = {}
        self.variables: dict[tuple[str, str], str] = {}

    def original(self, text: str) -> str:
        """Turn the paths of copies back into those of the project."""
        return self._marks.sub("", text)

    def directory(self, path: str) -> str:
        """Return the mirror of a folder."""
        os.makedirs(self._folder + path, exist_ok=True)
        return self._folder + path

    def write(self, path: str, data: bytes) -> str:
        """Store text of our own as if it were at `path`."""
        key = (path, data)
        if key not in self._copies:
            self._store(self._reserve(key, path), data)
        return self._copies[key]

    def variables_file(self, variables: Mapping[str, str]) -> str:
        """Store values as an env file, in which they cannot steer the docker client."""
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "$": "$$", "\n": "\\n", "\r": "\\r"})
        lines = [f'{key}="{value.translate(escapes)}"\n' for key, value in variables.items()]
        return self.write("/environment", "".join(lines).encode())

    def env_file(self, where: str, path: str, overridden: Collection[str] = ()) -> str:
        """Copy an env or label file. One that is missing stays missing; one refused is empty.

        The `overridden` variables are renamed, or the file's other lines would still see them.
        """
        real = None if path == os.devnull else check_path(where, path, self._files, self._findings)
        if real is None:
            return self.variables_file({})
        key = ("env", path, *overridden)
        if key not in self._copies:
            copy = self._reserve(key, path)
            data = self._read(real)
            if data is not None:
                if b"\0" in data:
                    raise InvalidToolCallError(f"{path} is not UTF-8 text. Save it as UTF-8.")
                # Compose would read a file with CR line ends as one long value.
                data = re.sub(rb"\r(?!\n)", b"\n", data)
                if self._files.resolve(real):
                    self.env_files.append(real)
                for name in map(re.escape, overridden):
                    line = rf"(?m)^([ \t]*(?:export[ \t]+)?){name}(?=[ \t]*[=:])".encode()
                    data = re.sub(line, rb"\1TOOLCALL_OVERRIDDEN", data.removeprefix(BOM_UTF8))
                self._store(copy, data)
        return self._copies[key]

    def compose_file(
        self, where: str, path: str, base: str, scope: Scope, *, extended: bool = False
    ) -> str | None:
        """Copy a Compose file whose relative paths start at `base`, and all that it refers to."""
        real = check_path(where, path, self._files, self._findings)
        if real is None:
            return None
        if self._files.is_secret(real):
            raise InvalidToolCallError(
                f"{where}: {path} holds secrets, so it is not read as a Compose file. The operator "
                'can list it in "allow_secret_paths".'
            )
        key = (path, base, scope, extended)
        if key in self._copies:
            return self._copies[key]
        copy = self._reserve(key, path)
        data = self._read(real)
        if data is None:
            raise InvalidToolCallError(f"{where}: {path} does not exist.")
        try:
            documents = [d for d in yaml_tree.load(data) if d.fields or d.items]
        except yaml_tree.YamlError as error:
            raise InvalidToolCallError(f"{path} is not valid YAML: {error}.") from None
        for document in documents:
            if extended:
                document.value = {k: v for k, v in document.fields.items() if k == "services"}
            self._document(document.fields, base, scope)
        self._store(copy, yaml_tree.dump(documents))
        return copy

    def _read(self, real: str) -> bytes | None:
        data = self._files.read(real)
        if data is not None:
            self.sources.add(real)
        return data

    def _reserve(self, key: tuple[object, ...], path: str) -> str:
        if len(self._copies) >= MAX_FILES:
            raise InvalidToolCallError(f"The Compose files refer to more than {MAX_FILES} files.")
        # Numbered, since one file may be needed in two roles, and only one of them is rewritten.
        self._copies[key] = f"{self._folder}{path}~copy{len(self._copies)}~"
        return self._copies[key]

    def _store(self, copy: str, data: bytes) -> None:
        self._size += len(data)
        if self._size > MAX_BYTES:
            raise InvalidToolCallError(f"The Compose files hold more than {MAX_BYTES:,} bytes.")
        Path(copy).parent.mkdir(parents=True, exist_ok=True)
        Path(copy).write_bytes(data)
        self.contents[copy] = data

    def _document(self, top: dict[str, Node], base: str, scope: Scope) -> None:
        for key in list(top):
            known = key in _TOP_LEVEL or key in _RESOURCES or key.startswith("x-")
            if not known and key not in self._findings.allowed:
                self._findings.add(key, UNKNOWN, key)
                del top[key]
        for name, service in top.get("services", Node({})).fields.items():
            # Compose might read a file that such a key names, and quote it.
            for at, holder, key in unknown_keys(f"services.{name}", service):
                if at not in self._findings.allowed:
                    self._findings.add(at, UNKNOWN, at)
                    del holder.fields[key]
            self._service(f"services.{name}", service.fields, base, scope)
            self.services.setdefault(name, []).append(service)
        for section in ("secrets", "configs"):
            for name, entry in top.get(section, Node({})).fields.items():
                variable = entry.fields.get("environment", Node("")).text
                if variable:
                    text = f"${{{self._expand(variable, scope)}-}}"
                    self.variables[section, name] = self._expand(text, scope)
        if "include" in top:
            entries = [self._include(entry, base, scope) for entry in top["include"].items]
            top["include"] = Node([entry for entry in entries if entry], top["include"].tag)

    def _service(self, where: str, service: dict[str, Node], base: str, scope: Scope) -> None:
        for key in ("env_file", "label_file"):
            for entry in service.get(key, Node([])).items:
                node = entry.fields.get("path", entry)
                path = self._locate(f"{where}.{key}", node, base, scope)
                if path is not None:
                    _point(node, self.env_file(f"{where}.{key}", path))
        file = service.get("extends", Node({})).fields.get("file")
        if file:
            at = f"{where}.extends.file"
            path = self._locate(at, file, base, scope)
            folder = os.path.dirname(path or "")
            copy = path and self.compose_file(at, path, folder, scope, extended=True)
            if copy:
                _point(file, copy)
            else:
                del service["extends"]

    def _include(self, entry: Node, base: str, scope: Scope) -> Node | None:
        fields = entry.fields or {"path": entry}
        for key in fields.keys() - {"path", "env_file", "project_directory"}:
            if not key.startswith("x-"):
                self._findings.add(f"include.{key}", UNKNOWN, None)

        def paths(key: str) -> list[str]:
            nodes = fields.get(key, Node([])).items
            return list(
                filter(None, (self._locate(f"include.{key}", n, base, scope) for n in nodes))
            )

        files = paths("path")
        if not files:
            return None
        if files[0] in self._including or len(self._including) > 20:
            raise InvalidToolCallError(f"include: {files[0]} includes itself, or lies too deep.")
        folder = (paths("project_directory") or [os.path.dirname(files[0])])[0]
        env_files = [self.env_file("include.env_file", path) for path in paths("env_file")]
        if not env_files and os.path.isfile(f"{folder}/.env"):
            env_files = [self.env_file("include.env_file", f"{folder}/.env")]
        # The including project's variables win, and the included one's may refer to them.
        inner = (*scope, *env_files, *scope) if env_files else scope
        if len(inner) > MAX_FILES:
            raise InvalidToolCallError(f"include: {files[0]} lies too deep.")
        self._including.append(files[0])
        copies = [self.compose_file("include.path", path, folder, inner) for path in files]
        self._including.pop()
        if None in copies:
            return None
        return Node(
            {
                "path": Node([_literal(copy) for copy in copies if copy]),
                "project_directory": _literal(self.directory(folder)),
                "env_file": Node([_literal(c) for c in env_files or [self.variables_file({})]]),
            }
        )

    def _locate(self, where: str, node: Node, base: str, scope: Scope) -> str | None:
        """Return the absolute path that a scalar names. Anything else is blanked."""
        if node.text is None:
            if node.fields or isinstance(node.value, list):
                raise InvalidToolCallError(f"{where} must be a path.")
            return None
        path = self._expand(node.text, scope)
        if _REMOTE.match(path):
            problem = f"{path} is remote, and cannot be checked; keep a copy in the project"
            self._findings.add(where, problem, None)
            _point(node, self.variables_file({}))
            return None
        if path == "~" or path.startswith("~/"):
            path = os.path.expanduser(path)
        return os.path.normpath(os.path.join(base, path))

    def _expand(self, text: str, scope: Scope) -> str:
        text = self._interpolate(text, scope) if "$" in text else text
        if "\0" in text:
            raise InvalidToolCallError(f"{text[:80]!r} holds a NUL character.")
        return text


def _literal(text: str) -> Node:
    """Return a scalar in which Compose expands no variable."""
    return Node(text.replace("$", "$$"))


def _point(node: Node, path: str) -> None:
    """Make a reference to a file name another path."""
    node.value, node.plain = _literal(path).value, False
    if node.tag not in ("!reset", "!override"):
        node.tag = None
