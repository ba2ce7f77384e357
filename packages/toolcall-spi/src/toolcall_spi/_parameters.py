"""Turn untrusted data into a typed object, once."""

from functools import cached_property
from typing import Any, Generic, TypeVar

import attrs

from ._errors import InvalidToolCallError, ToolConfigurationError, ToolError
from ._explain import Explainer
from ._schema import portable, schema_of
from ._structure import Hook, hook_for
from ._values import BadDataError, forgive, kinds, plain

T = TypeVar("T")


class Parameters(Generic[T]):
    """The schema and the strict parser of one attrs class. `title` names the tool in messages."""

    _error: type[ToolError] = InvalidToolCallError
    _words = ("call", "parameter")

    def __init__(self, cls: type[T], title: str) -> None:
        if not attrs.has(cls):
            raise ToolConfigurationError(f"{title} needs an attrs class, got {cls!r}.")
        self.schema = portable(schema_of(cls))
        self._cls = cls
        self._explainer = Explainer(title, *self._words)

    @cached_property
    def _hook(self) -> Hook:
        # Compiled on first use: most processes call few of their tools.
        return hook_for(self._cls)

    def parse(self, data: Any) -> T:
        """Return the typed object, or raise `InvalidToolCallError` with every problem."""
        try:
            return self._hook(data, None)  # type: ignore[no-any-return]
        except (ValueError, TypeError, KeyError):
            pass
        data = self._mend(data)
        try:
            return self._hook(data, None)  # type: ignore[no-any-return]
        except (ValueError, TypeError, KeyError) as error:
            # What the schema accepts was refused by the class's own checks.
            problems = self._explainer.problems(self.schema, data)
            own = str(error.args[0]) if error.args else repr(error)
            raise self._error("\n".join(problems) or self._own_problem(own)) from None

    def _mend(self, data: Any) -> Any:
        try:
            return forgive(plain(data), self.schema)
        except BadDataError as error:
            raise self._error(refusal(self._explainer.title, self._words[1], error)) from None

    def _own_problem(self, message: str) -> str:
        return message


class RawParameters(Parameters[dict[str, Any]]):
    """Parameters given as a JSON Schema. The tool receives a dict."""

    def __init__(self, schema: dict[str, Any], title: str) -> None:
        from jsonschema import Draft202012Validator, SchemaError

        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise ToolConfigurationError(f"{title} has a bad schema: {error.message}") from error
        self.schema = portable(schema)
        self._is_valid = Draft202012Validator(self.schema).is_valid
        self._explainer = Explainer(title, *self._words)

    def parse(self, data: Any) -> dict[str, Any]:
        mended: dict[str, Any] = self._mend(data)
        if not self._is_valid(mended):
            raise InvalidToolCallError("\n".join(self._explainer.problems(self.schema, mended)))
        return mended


class Settings(Parameters[T]):
    """The same parser for what the operator wrote."""

    _error = ToolConfigurationError
    _words = ("configuration", "setting")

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
    return f"{title} tool {part}s are refused: {error}."
