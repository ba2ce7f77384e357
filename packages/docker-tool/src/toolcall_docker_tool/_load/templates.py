"""Read back from a container the variables that the user's shell had when Compose made it.

A file says `WWWUSER: ${WWWUSER}`, and the user exports that before `docker compose up`. This tool
does not see their shell, so it would make the container again with a blank. But the container
shows what each template became, and that gives the variable.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._engine.containers import Detail, environment_of
from .yaml_tree import Node

_REFERENCE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(:?[-+?])?)", re.ASCII)
# These keys do not end up in the container, so a blank in them takes nothing from it.
_NOT_IN_CONTAINER = ("build", "develop", "depends_on", "profiles", "pull_policy", "extends")


class Reference(NamedTuple):
    """A variable in a template.

    Attributes:
        default: What stands for it when it is not set. None if that leaves a blank, or an error.
        is_readable: Its value shows in the result, which is not so for `${A:+b}`.
    """

    name: str
    default: str | None
    is_readable: bool


def read_back(
    definitions: Sequence[Node], detail: Detail, image_config: Mapping[str, Any]
) -> Iterator[tuple[Reference, str]]:
    """Yield each variable whose value a container shows, with that value.

    Args:
        definitions: The container's service as each file spells it. A later one wins.
        image_config: What the container has where the file gave a blank.
    """
    matches = []
    for template, results in _templates(definitions, detail, image_config):
        parts = _parse(template)
        found = [values for values in (_match(parts, text) for text in results) if values]
        if len(found) == 1:
            matches.append(found[0])
    # A template with one variable cannot be split wrongly, so those come first.
    for values in sorted(matches, key=len):
        yield from values


def references(definitions: Sequence[Node]) -> Iterator[Reference]:
    """Yield every variable that shapes a service's container."""
    pending = [
        node
        for definition in definitions
        for key, node in definition.fields.items()
        if key not in _NOT_IN_CONTAINER and not key.startswith("x-")
    ]
    while pending:
        node = pending.pop()
        if isinstance(node.value, str):
            yield from (part for part in _parse(node.value) if isinstance(part, Reference))
        else:
            pending += node.fields.values() or node.items


def definitions_of(services: Mapping[str, Sequence[Node]], name: str) -> list[Node]:
    """Return a service as each file spells it, after the services that it extends."""
    names = [name]
    for current in names:
        for definition in services.get(current, ()):
            extends = definition.fields.get("extends", Node(""))
            base = extends.fields.get("service", extends).text
            if base and base not in names:
                names.append(base)
    return [definition for current in reversed(names) for definition in services.get(current, ())]


def _templates(
    definitions: Sequence[Node], detail: Detail, image_config: Mapping[str, Any]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each template with the texts in the container that it may have become."""
    config, host = detail["Config"], detail["HostConfig"]
    for key, actual in (("environment", environment_of(detail)), ("labels", config["Labels"])):
        table: dict[str, str | None] = {}
        for definition in definitions:
            table |= _table(definition.fields.get(key, Node({})))
        for name in sorted(table.keys() & actual.keys()):
            # A variable that is listed without a value is passed on from the shell.
            template = table[name]
            yield f"${{{name}}}" if template is None else template, [actual[name]]
    given = {key: value for key, value in config.items() if value != image_config.get(key)}
    results = {
        "user": [given.get("User", "")],
        "image": [config["Image"]],
        "working_dir": [given.get("WorkingDir", "")],
        "hostname": ["" if detail["Id"].startswith(config["Hostname"]) else config["Hostname"]],
        "container_name": [detail["Name"].lstrip("/")],
        "command": given.get("Cmd") or [],
        "entrypoint": given.get("Entrypoint") or [],
        "ports": list(_port_texts(host.get("PortBindings") or {})),
        "volumes": [bind.removesuffix(":rw") for bind in host.get("Binds") or ()],
    }
    for definition in reversed(definitions):
        for key in sorted(results.keys() & definition.fields.keys()):
            node, texts = definition.fields[key], results[key]
            if key in ("command", "entrypoint") and node.text:
                texts = [shlex.join(texts)]
            yield from ((item.text, texts) for item in node.items if item.text)


def _table(node: Node) -> dict[str, str | None]:
    """Return `environment` or `labels`, whether written as a mapping or as a list."""
    if node.fields:
        return {name: item.text for name, item in node.fields.items()}
    entries = (item.text.partition("=") for item in node.items if item.text)
    return {name: value if sign else None for name, sign, value in entries}


def _port_texts(bindings: Mapping[str, list[dict[str, str]] | None]) -> Iterator[str]:
    """Yield published ports in Compose's short syntax."""
    for port, hosts in bindings.items():
        for host in hosts or ():
            address = f"{host['HostIp']}:" if host["HostIp"] else ""
            yield f"{address}{host['HostPort']}:{port.removesuffix('/tcp')}"


def _parse(template: str) -> list[str | Reference]:
    """Split a template into texts and variables by turns. It starts and ends with a text."""
    parts: list[str | Reference] = []
    text, position = "", 0
    while match := _REFERENCE.search(template, position):
        text += template[position : match.start()]
        position = match.end()
        if match[0] == "$$":
            text += "$"
            continue
        operator, operand = (match[3] or "").lstrip(":"), ""
        if match[2]:
            end = _closing_brace(template, position)
            operand, position = template[position:end], end + 1
        default = operand if operator == "-" and operand else None
        is_readable = operator != "+" and "$" not in (default or "")
        parts += [text, Reference(match[1] or match[2], default, is_readable)]
        text = ""
    return [*parts, text + template[position:]]


def _closing_brace(template: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(template, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return len(template)


def _match(parts: list[str | Reference], result: str) -> list[tuple[Reference, str]]:
    """Return the values that turn a template into `result`, or none if that cannot be told."""
    first, *texts = (part for part in parts if isinstance(part, str))
    variables = [part for part in parts if isinstance(part, Reference)]
    if not (variables and all(texts[:-1]) and result.startswith(first)):
        return []
    rest, values = result.removeprefix(first), []
    for text in texts[:-1]:
        value, found, rest = rest.partition(text)
        if not found:
            return []
        values.append(value)
    if not rest.endswith(texts[-1]):
        return []
    values.append(rest.removesuffix(texts[-1]))
    return [pair for pair in zip(variables, values, strict=True) if pair[0].is_readable]
