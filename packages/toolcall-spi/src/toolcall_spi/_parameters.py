"""Turn untrusted data into a typed object, once."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import attrs

from ._errors import InvalidToolCallError, ToolConfigurationError, ToolError
from ._explain import Explainer
from ._schema import portable, schema_of, without
from ._structure import Hook, Hooks
from ._values import BadDataError, forgive, kinds, plain


class Parameters[T]:
    """The schema and the strict parser of one attrs class.

    `title` names the tool in messages. `hidden` lists what the operator's settings have turned
    off: a parameter ("encoding", or "files.encoding" inside another) or one of its choices
    ("files.mode=overwrite"). `schema` does not offer these. They still parse, so that the tool
    can refuse them with the name of the setting.
    """

    _error: type[ToolError] = InvalidToolCallError
    _words = ("call", "parameter")
    _hooks = Hooks(refuse_blanks=True)

    def __init__(self, cls: type[T], title: str, *, hidden: Iterable[str] = ()) -> None:
        if not attrs.has(cls):
            raise ToolConfigurationError(f"{title} needs an attrs class, got {cls!r}.")
        self._cls = cls
        self._explainer = Explainer(title, *self._words)
        self._accepted = portable(schema_of(cls))
        self.schema = without(self._accepted, hidden) if hidden else self._accepted

    @cached_property
    def _hook(self) -> Hook:
        # Compiled on first use, because most processes call few of their tools.
        return self._hooks.get(self._cls)

    def parse(self, data: Any) -> T:
        """Return the typed object, or raise `InvalidToolCallError` with every problem.

        A `ValueError` from the class's own checks is a message for the model. Any other
        exception from them is the author's bug, and passes through.
        """
        try:
            return self._hook(data, None)  # type: ignore[no-any-return]
        except ValueError:
            data = self._mend(data)
        try:
            return self._hook(data, None)  # type: ignore[no-any-return]
        except ValueError as error:
            # Where the schema finds no problem, the class's own checks refused the data.
            problems = self._explainer.problems(self._accepted, data)
            own = str(error.args[0]) if error.args else repr(error)
            raise self._error("\n".join(problems) or self._own_problem(own)) from None

    def _mend(self, data: Any) -> Any:
        try:
            return forgive(plain(data), self._accepted, drop_blanks=self._hooks.refuse_blanks)
        except BadDataError as error:
            raise self._error(refusal(self._explainer.title, self._words[1], error)) from None

    def _own_problem(self, message: str) -> str:
        return message


class RawParameters(Parameters[dict[str, Any]]):
    """Parameters given as a JSON Schema. The tool receives a dict."""

    def __init__(self, schema: dict[str, Any], title: str) -> None:
        # Imported here, because it takes longer than the rest of start-up.
        from jsonschema import Draft202012Validator, SchemaError

        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise ToolConfigurationError(f"{title} has a bad schema: {error.message}") from error
        self.schema = self._accepted = portable(schema)
        self._is_valid = Draft202012Validator(self.schema).is_valid
        self._explainer = Explainer(title, *self._words)

    def parse(self, data: Any) -> dict[str, Any]:
        mended: dict[str, Any] = self._mend(data)
        if not self._is_valid(mended):
            raise InvalidToolCallError("\n".join(self._explainer.problems(self.schema, mended)))
        return mended


class Settings[T](Parameters[T]):
    """The same parser for what the operator wrote. Here an empty value means what it says."""

    _error = ToolConfigurationError
    _words = ("configuration", "setting")
    _hooks = Hooks(refuse_blanks=False)

    def parse(self, data: Any) -> T:
        """Return the settings. A field with `metadata={"function": True}` takes a callable."""
        cls: Any = self._cls
        names = [field.alias for field in attrs.fields(cls) if field.metadata.get("function")]
        given = [name for name in names if isinstance(data, dict) and data.get(name) is not None]
        if not given:
            return super().parse(data)
        for name in given:
            if not callable(data[name]):
                raise self._error(self._own_problem(f"{name} must be a Python function."))
        parsed: Any = super().parse({key: data[key] for key in data if key not in given})
        with_functions: T = attrs.evolve(parsed, **{name: data[name] for name in given})
        return with_functions

    def _mend(self, data: Any) -> Any:
        mended = super()._mend(data)
        for key, member in self.schema["properties"].items():
            # TOML has no null, so "none" stands for it where text has no other meaning.
            wanted = kinds(member)
            nullable = "null" in wanted and "string" not in wanted
            if nullable and isinstance(mended, dict) and mended.get(key) == "none":
                mended[key] = None
        return mended

    def _own_problem(self, message: str) -> str:
        return f"{self._explainer.title}: {message}"


def refusal(title: str, part: str, error: BadDataError) -> str:
    """Word the refusal of data that no schema could accept."""
    return f"{title} tool {part}s are refused: {error}."
