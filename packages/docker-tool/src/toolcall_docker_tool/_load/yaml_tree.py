"""Read a Compose file as a tree that can be edited and written out with its meaning intact.

Scalars keep their text, style and tag, since YAML libraries disagree on what `no`, `22:22` or `010`
mean and only Compose may decide. Aliases and merge keys are expanded, so that what Compose gets
holds no key that a walk of the tree did not see.
"""

import attrs
import yaml

MAX_DEPTH = 64
MAX_NODES = 200_000
MAX_CHARACTERS = 16_000_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
# Not !!binary, which could spell any key.
_TAGS = {None, "!reset", "!override"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}


class YamlError(ValueError):
    """The text is not YAML that Compose could use."""


@attrs.define
class Node:
    """A scalar, a sequence or a mapping."""

    value: str | list[Node] | dict[str, Node]
    tag: str | None = None
    plain: bool = False

    @property
    def text(self) -> str | None:
        """The text of a scalar that is not null."""
        if not isinstance(self.value, str):
            return None
        return (
            None if self.plain and self.value in ("", "~", "null", "Null", "NULL") else self.value
        )

    @property
    def fields(self) -> dict[str, Node]:
        """The entries of a mapping; none for any other node."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list[Node]:
        """The items of a sequence. Compose takes a lone item for a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [self] if self.fields or self.text is not None else []


def load(data: bytes) -> list[Node]:
    """Return each document in `data`."""
    try:
        return _Reader(data).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise YamlError(f"{where}{error.problem} {error.context or ''}".strip()) from None
    except yaml.YAMLError as error:
        raise YamlError(f"{str(error).splitlines()[0]}; save the file as UTF-8") from None


def dump(documents: list[Node]) -> bytes:
    """Write documents as YAML."""
    events: list[yaml.Event] = [yaml.StreamStartEvent()]

    def write(node: Node) -> None:
        implicit = node.tag is None
        if isinstance(node.value, str):
            flags = (implicit and node.plain, implicit)
            text = node.value or ("null" if node.plain and node.tag in (None, "!reset") else "")
            style = None if node.plain else '"'
            events.append(yaml.ScalarEvent(None, node.tag, flags, text, style=style))
        elif isinstance(node.value, list):
            events.append(yaml.SequenceStartEvent(None, node.tag, implicit))
            for item in node.value:
                write(item)
            events.append(yaml.SequenceEndEvent())
        else:
            events.append(yaml.MappingStartEvent(None, node.tag, implicit))
            for key, item in node.value.items():
                write(Node(key))
                write(item)
            events.append(yaml.MappingEndEvent())

    for document in documents:
        events.append(yaml.DocumentStartEvent(explicit=True))
        write(document)
        events.append(yaml.DocumentEndEvent())
    events.append(yaml.StreamEndEvent())
    text: str = yaml.emit(events, Dumper=_Dumper)
    return text.encode()


class _Reader:
    """Works on events, because the library's own tree builder has no bound on depth or aliases."""

    def __init__(self, data: bytes) -> None:
        self._events = yaml.parse(data, Loader=_Loader)
        self._anchors: dict[str, Node] = {}
        self._nodes = self._characters = 0

    def documents(self) -> list[Node]:
        return [
            self._node(next(self._events), 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]

    def _count(self, node: Node, depth: int) -> Node:
        self._nodes += 1
        self._characters += len(node.value) if isinstance(node.value, str) else 0
        if depth > MAX_DEPTH:
            raise YamlError(f"it is nested more than {MAX_DEPTH} deep")
        if self._nodes > MAX_NODES or self._characters > MAX_CHARACTERS:
            raise YamlError(
                f"it expands to more than {MAX_NODES:,} values or {MAX_CHARACTERS:,} characters"
            )
        return node

    def _copy(self, node: Node, depth: int) -> Node:
        copy = self._count(attrs.evolve(node), depth)
        if isinstance(node.value, list):
            copy.value = [self._copy(item, depth + 1) for item in node.value]
        elif isinstance(node.value, dict):
            self._characters += sum(map(len, node.value))
            copy.value = {key: self._copy(item, depth + 1) for key, item in node.value.items()}
        return copy

    def _node(self, event: yaml.Event, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error(event, f"no anchor &{event.anchor} ends before this alias")
            return self._copy(self._anchors[event.anchor], depth)
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in _TAGS:
            raise _error(event, f"the tag {event.tag} is not supported")
        if isinstance(event, yaml.ScalarEvent):
            node = self._count(Node(event.value, event.tag, plain=not event.style), depth)
        else:
            node = self._count(Node([], event.tag), depth)
            read = self._mapping if isinstance(event, yaml.MappingStartEvent) else self._sequence
            node.value = read(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _sequence(self, depth: int) -> list[Node]:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth).value
            value = self._node(next(self._events), depth)
            if not isinstance(key, str):
                raise _error(event, "a key must be text (quote a value that starts with '{')")
            if key == "<<":
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise _error(event, "<< takes a mapping or a list of mappings")
                    for name, item in source.value.items():
                        merged.setdefault(name, item)
            elif key in own:
                raise _error(event, f"the key {key!r} is given twice")
            else:
                own[key] = value
        return merged | own


def _error(event: yaml.Event, problem: str) -> YamlError:
    return YamlError(f"line {event.start_mark.line + 1 if event.start_mark else 1}: {problem}")
