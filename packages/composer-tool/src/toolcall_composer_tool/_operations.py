"""The operations. Each class gives its parameters, their checks and its command line."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal

import attrs
from annotated_types import MinLen

_PLATFORM = re.compile(
    r"(?ai)php(-64bit|-ipv6|-zts|-debug)?|hhvm|(ext|lib)-[\w.*-]+|composer(-(plugin|runtime)-api)?"
)
_PACKAGE = re.compile(r"(?ai)[a-z0-9][\w.-]*/[a-z0-9][\w.-]*")
_PATTERN = re.compile(r"(?ai)[a-z0-9*][\w./*-]*")
_NO_FLAG = re.compile(r"(?!\s*-)[^\0-\x1f]*")

NoDev = Annotated[bool, "skip dev dependencies"]
DryRun = Annotated[bool, "change nothing, only report"]
Tree = Annotated[bool, "as a tree"]
_PACKAGES = 'names or patterns ("symfony/*")'
_NAME = '"vendor/name", "php" or "ext-name"'


def _bad_names(key: str, names: Iterable[str], *, wildcards: bool) -> Iterator[str]:
    for name in names:
        if "*" in name:
            good = wildcards and _PATTERN.fullmatch(name)
        else:
            good = _PACKAGE.fullmatch(name) or _PLATFORM.fullmatch(name)
        if not good:
            wanted = _NAME + (', or a pattern such as "vendor/*"' if wildcards else "")
            yield _problem(key, name, f"is no package name. Send {wanted}, with no version")


def _flag_like(key: str, values: Iterable[str]) -> Iterator[str]:
    for value in values:
        if not _NO_FLAG.fullmatch(value):
            yield _problem(key, value, 'must not start with "-" or hold a control character')


def _problem(key: str, value: str, text: str) -> str:
    return f'Composer tool parameter "{key}": {json.dumps(value[:100])} {text}.'


class Operation:
    """A parsed call."""

    name: ClassVar[str]
    effect: ClassVar[Literal["reads", "changes", "runs", "cache"]] = "reads"
    """"changes" may rewrite composer.json and composer.lock; "runs" may write other files."""
    answer: ClassVar[str | None] = None
    """A pattern that shows an answer. Since 2.7 the exit code is 1 for some answers."""

    def __attrs_post_init__(self) -> None:
        if problems := [*self.problems()]:
            raise ValueError("\n".join(problems[:20]))

    @property
    def is_dry_run(self) -> bool:
        return bool(getattr(self, "dry_run", False))

    @property
    def read_only(self) -> bool:
        return self.effect == "reads" or self.is_dry_run

    def is_answered(self, output: str) -> bool:
        return bool(self.answer and re.search(self.answer, output, re.MULTILINE))

    def problems(self) -> Iterable[str]:
        return ()

    def options(self) -> list[str]:
        """Each boolean parameter has the name of Composer's flag."""
        values = attrs.asdict(self)  # type: ignore[arg-type]
        flags = [f"--{key.replace('_', '-')}" for key, value in values.items() if value is True]
        return [*flags, "--no-progress"] if self.effect == "changes" else flags

    def operands(self) -> Iterable[str]:
        return ()

    def argv(self, *options: str) -> list[str]:
        """Return the arguments. All that the model wrote stands after `--`."""
        operands = [*self.operands()]
        separated = ["--", *operands] if operands else []
        return [self.name.replace("_", "-"), *self.options(), *options, *separated]


@attrs.frozen
class Install(Operation):
    name = "install"
    effect = "changes"

    no_dev: NoDev = False
    prefer_dist: Annotated[bool, "prefer archives to clones"] = True
    optimize_autoloader: Annotated[bool, "build a class map"] = True
    dry_run: DryRun = False


@attrs.frozen
class Update(Operation):
    name = "update"
    effect = "changes"

    packages: Annotated[tuple[str, ...], _PACKAGES] = ()
    with_all_dependencies: Annotated[bool, "their dependencies too"] = False
    no_dev: NoDev = False
    dry_run: DryRun = False

    def problems(self) -> Iterable[str]:
        return _bad_names("packages", self.packages, wildcards=True)

    def operands(self) -> Iterable[str]:
        # Composer would read a lone "*" as the version of the name before it.
        return ("*/*" if name == "*" else name for name in self.packages)


@attrs.frozen
class Require(Operation):
    name = "require"
    effect = "changes"

    package_constraints: Annotated[
        dict[str, str], MinLen(1), '{"vendor/name":"^1.0"}; "" picks the newest that fits'
    ]
    dev: Annotated[bool, "as dev dependencies"] = False
    dry_run: DryRun = False

    def problems(self) -> Iterable[str]:
        yield from _bad_names("package_constraints", self.package_constraints, wildcards=False)
        yield from _flag_like("package_constraints", self.package_constraints.values())

    def operands(self) -> Iterable[str]:
        for name, constraint in self.package_constraints.items():
            yield f"{name}:{constraint}" if constraint.strip() else name


@attrs.frozen
class Remove(Operation):
    name = "remove"
    effect = "changes"

    packages: Annotated[tuple[str, ...], MinLen(1), _PACKAGES]
    dry_run: DryRun = False

    def problems(self) -> Iterable[str]:
        return _bad_names("packages", self.packages, wildcards=True)

    def operands(self) -> Iterable[str]:
        return self.packages


@attrs.frozen
class DumpAutoload(Operation):
    name = "dump_autoload"
    effect = "runs"

    optimize: Annotated[bool, "build a class map"] = True
    classmap_authoritative: Annotated[bool, "load from the class map only"] = False


@attrs.frozen
class Validate(Operation):
    name = "validate"

    no_check_publish: Annotated[bool, "skip the checks for publishing"] = True


@attrs.frozen
class Outdated(Operation):
    name = "outdated"

    direct: Annotated[bool, "only directly required packages"] = True


@attrs.frozen
class Diagnose(Operation):
    name = "diagnose"


@attrs.frozen
class Show(Operation):
    name = "show"

    package: Annotated[str | None, _NAME] = None
    tree: Tree = False

    def problems(self) -> Iterable[str]:
        return _bad_names("package", self.operands(), wildcards=True)

    def options(self) -> list[str]:
        platform = ["--platform"] if _PLATFORM.fullmatch(self.package or "") else []
        return [*super().options(), *platform]

    def operands(self) -> Iterable[str]:
        return [self.package] if self.package else []


@attrs.frozen
class Licenses(Operation):
    name = "licenses"


@attrs.frozen
class Depends(Operation):
    name = "depends"
    answer = "There is no installed package depending on"

    package: Annotated[str, _NAME]
    tree: Tree = False

    def problems(self) -> Iterable[str]:
        return _bad_names("package", [self.package], wildcards=False)

    def operands(self) -> Iterable[str]:
        return [self.package]


@attrs.frozen
class Prohibits(Operation):
    name = "prohibits"
    # The closing hint is left out for a platform package, so a row of the table counts too.
    answer = r"Not finding what you were|^(?:\S+/\S+|__root__) +\S+ +(?:requires|conflicts) "

    package: Annotated[str, _NAME]
    constraint: Annotated[str | None, "the wanted version; default: the newest"] = None

    def problems(self) -> Iterable[str]:
        yield from _bad_names("package", [self.package], wildcards=False)
        yield from _flag_like("constraint", [self.constraint or ""])

    def operands(self) -> Iterable[str]:
        return [self.package, self.constraint or ""]


@attrs.frozen
class RunScript(Operation):
    name = "run_script"
    effect = "runs"

    script: Annotated[str, MinLen(1), "its name in composer.json"]
    args: Annotated[tuple[str, ...], "arguments for the script"] = ()

    def problems(self) -> Iterable[str]:
        yield from _flag_like("script", [self.script])
        yield from (_problem("args", arg, "holds a NUL") for arg in self.args if "\0" in arg)

    def operands(self) -> Iterable[str]:
        return [self.script, *self.args]


@attrs.frozen
class ClearCache(Operation):
    name = "clear_cache"
    effect = "cache"


OPERATIONS: dict[str, type[Operation]] = {
    operation.name: operation
    for operation in (
        Install,
        Update,
        Require,
        Remove,
        DumpAutoload,
        Validate,
        Outdated,
        Diagnose,
        Show,
        Licenses,
        Depends,
        Prohibits,
        RunScript,
        ClearCache,
    )
}
