"""One flat schema for all operations, and a parser that holds a call to its own."""

from typing import Any, Literal

import attrs

from toolcall_spi import InvalidToolCallError, Parameters

from ._operations import OPERATIONS, Operation

_TITLE = "Composer"


@attrs.frozen
class _Choice:
    operation: Literal[tuple(OPERATIONS)]  # type: ignore[valid-type]


class OperationParameters(Parameters[Any]):
    def __init__(self) -> None:
        super().__init__(_Choice, _TITLE)
        self._parsers = {name: Parameters(cls, _TITLE) for name, cls in OPERATIONS.items()}
        self._owners: dict[str, list[str]] = {}
        flat: dict[str, Any] = {}
        labels: dict[str, list[str]] = {}
        for name, parser in self._parsers.items():
            for key, member in parser.schema["properties"].items():
                flat.setdefault(key, member)
                self._owners.setdefault(key, []).append(name)
                required = key in parser.schema.get("required", ())
                labels.setdefault(key, []).append(name + " (required)" * required)
        for key, member in flat.items():
            description = f"{', '.join(labels[key])}: {member['description']}"
            self.schema["properties"][key] = member | {"description": description}

    def parse(self, data: Any) -> Operation:
        name = super().parse({k: v for k, v in data.items() if k == "operation"}).operation
        own, problems = {}, []
        for key, value in data.items():
            if name in self._owners.get(key, [name]):
                own[key] = value
            elif value is not None:
                takes = ", ".join(self._parsers[name].schema["properties"]) or "none"
                problems.append(
                    f'Composer operation "{name}" has no parameter "{key}", which belongs to '
                    f"{', '.join(self._owners[key])}. It takes: {takes}."
                )
        del own["operation"]
        try:
            operation = self._parsers[name].parse(own)
        except InvalidToolCallError as error:
            problems.append(str(error))
        if problems:
            raise InvalidToolCallError("\n".join(problems))
        return operation
