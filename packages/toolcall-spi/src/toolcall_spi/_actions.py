"""One flat schema for a tool with several actions, each with parameters of its own."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

import attrs

from ._errors import InvalidToolCallError, ToolConfigurationError
from ._parameters import Parameters
from ._schema import without
from ._values import BLANKS


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(names.split() if isinstance(names, str) else names)


@attrs.frozen
class Action:
    """An action that uses only some fields of a class that it shares with other actions.

    `needs` names the fields that a call must give, and `takes` the optional ones. Each is a
    list of names, or one string with spaces between them.
    """

    cls: type
    needs: tuple[str, ...] = attrs.field(default=(), converter=_names)
    takes: tuple[str, ...] = attrs.field(default=(), converter=_names)


class Actions[T](Parameters[T]):
    """The parameters of a tool whose `key` parameter chooses among `actions`.

    Model APIs refuse a union at the root of a schema, so the model sees one flat object, and
    the parser holds each call to its own action. An action is an attrs class of its own, or an
    `Action`. `parse` returns an instance of that class. A field named like `key` receives the
    action's name.

    A parameter of another action is refused, unless its value is blank or the default. Each
    description starts with the actions that take the parameter; pass `label=False` to word
    that yourself. `hidden` is as for `Parameters`, and hiding an action ("action=start") also
    hides the parameters that only it takes.
    """

    def __init__(
        self,
        actions: Mapping[str, type[T] | Action],
        title: str,
        *,
        key: str = "action",
        label: bool = True,
        hidden: Collection[str] = (),
    ) -> None:
        choice = attrs.field(type=Literal[tuple(actions)])  # type: ignore[call-overload]
        super().__init__(attrs.make_class("Choice", {key: choice}), title)
        self._key = key
        parsers: dict[type, Parameters[T]] = {}
        self._actions: dict[str, _Resolved] = {}
        for name, action in actions.items():
            cls = action.cls if isinstance(action, Action) else action
            if cls not in parsers:
                parsers[cls] = Parameters(cls, title)
            self._actions[name] = _resolve(action, parsers[cls], key)

        offered = {n: a for n, a in self._actions.items() if f"{key}={n}" not in hidden}
        members = self._accepted["properties"].copy()
        for found in offered.values():
            for name in found.parser.schema["properties"]:
                if name not in members and any(name in a.members for a in offered.values()):
                    members[name] = _merge(name, offered, label)
        self.schema = without(self._accepted | {"properties": members}, hidden)

    def parse(self, data: Any) -> T:
        """Return the action's typed object, or raise `InvalidToolCallError` with every problem."""
        chosen = super().parse({k: v for k, v in data.items() if k == self._key})
        name = getattr(chosen, self._key)
        action = self._actions[name]
        subject = f'{self._explainer.title} {self._key} "{name}"'
        own, problems = {}, []
        for key, value in data.items():
            owners = [other for other, found in self._actions.items() if key in found.members]
            if key == self._key:
                if key in action.parser.schema["properties"]:
                    own[key] = value
            elif name in owners or not owners:
                own[key] = value
            elif not any(_says_nothing(value, self._actions[o].members[key]) for o in owners):
                problems.append(
                    f'{subject} has no parameter "{key}", which belongs to {", ".join(owners)}. '
                    f"It takes: {', '.join(action.members) or 'none'}."
                )
        missing = [key for key in action.needs if own.get(key) in (None, *BLANKS)]
        if missing and action.shares_class:
            # The class is not built, because its own checks may rely on what is missing.
            problems += [f'{subject} needs "{key}".' for key in missing]
        else:
            try:
                parsed: T = action.parser.parse(own)
            except InvalidToolCallError as error:
                problems.append(str(error))
        if problems:
            raise InvalidToolCallError("\n".join(problems))
        return parsed


@attrs.frozen
class _Resolved:
    """One action, with the schema of each parameter that it takes."""

    parser: Parameters[Any]
    members: dict[str, Any]
    needs: tuple[str, ...]
    shares_class: bool


def _resolve(action: type | Action, parser: Parameters[Any], key: str) -> _Resolved:
    members = {name: member for name, member in parser.schema["properties"].items() if name != key}
    required = tuple(name for name in parser.schema.get("required", ()) if name != key)
    if not isinstance(action, Action):
        return _Resolved(parser, members, required, shares_class=False)
    needs = (*required, *(name for name in action.needs if name not in required))
    for name in (*needs, *action.takes):
        if name not in members:
            raise ToolConfigurationError(f'{action.cls.__name__} has no field "{name}".')
    taken = {name: members[name] for name in (*needs, *action.takes)}
    return _Resolved(parser, taken, needs, shares_class=True)


def _says_nothing(value: Any, member: dict[str, Any]) -> bool:
    if "default" in member and value == member["default"]:
        return True
    # A false that overrides a default of true says something, which must not be lost.
    return not value and not (value is False and member.get("default") is True)


def _merge(name: str, actions: dict[str, _Resolved], label: bool) -> dict[str, Any]:
    """Return the schema of one parameter, with only the rules that all its actions share."""
    owners = {n: action for n, action in actions.items() if name in action.members}
    first, *others = (action.members[name] for action in owners.values())
    if any(other.get("type") != first.get("type") for other in others):
        raise ToolConfigurationError(f'"{name}" must have the same type in every action.')
    merged = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    if first.get("type") == "array":
        merged.setdefault("items", {})

    labels: dict[str, list[str]] = {}
    for owner, action in owners.items():
        text = action.members[name].get("description", "")
        labels.setdefault(text, []).append(owner + " (required)" * (name in action.needs))
    general = [*labels.values()] == [[*actions]]
    if label and not general:
        parts = [": ".join(filter(None, [", ".join(who), text])) for text, who in labels.items()]
    else:
        parts = [text for text in labels if text]
    return merged | {"description": "; ".join(parts)} if parts else merged
