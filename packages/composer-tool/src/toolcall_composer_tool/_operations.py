"""The operations. Each class gives its parameters, their checks and its command line."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal

import attrs
from annotated_types import Ge, MinLen

_PLATFORM = re.compile(
    r"(?ai)php(-64bit|-ipv6|-zts|-debug)?|hhvm|(ext|lib)-[\w.*-]+|composer(-(plugin|runtime)-api)?"
)
_PACKAGE = re.compile(r"(?ai)[a-z0-9][\w.-]*/[a-z0-9][\w.-]*")
_PATTERN = re.compile(r"(?ai)[a-z0-9*][\w./*-]*")
_NO_FLAG = re.compile(r"(?!\s*-)[^\0-\x1f]*")

IgnoredRequirements = Annotated[bool | tuple[str, ...], 'true, or ["ext-gd"]']
_PACKAGES = 'names or "vendor/*"'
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


@attrs.frozen(kw_only=True)
class Operation:
    """A parsed call.

    Attributes:
        name: The value of the `operation` parameter.
        effect: "changes" may rewrite composer.json and composer.lock, "runs" may write other
            files, and "cache" touches nothing in the project.
        answer: A pattern that shows an answer. Since Composer 2.7, some answers exit with 1.
    """

    name: ClassVar[str]
    effect: ClassVar[Literal["reads", "changes", "runs", "cache"]] = "reads"
    answer: ClassVar[str | None] = None

    cwd: Annotated[str, "Folder with composer.json."] = "."
    timeout: Annotated[int | None, Ge(1), "Seconds."] = None

    def __attrs_post_init__(self) -> None:
        problems = [*self.problems()]
        ignored = getattr(self, "ignore_platform_reqs", False)
        for name in ignored if isinstance(ignored, tuple) else ():
            if not _PLATFORM.fullmatch(name.removesuffix("+")):
                problems.append(
                    _problem("ignore_platform_reqs", name, 'is not "php" or "ext-name"')
                )
        if problems:
            raise ValueError("\n".join(problems[:20]))

    @property
    def is_dry_run(self) -> bool:
        return bool(getattr(self, "dry_run", False))

    @property
    def read_only(self) -> bool:
        """Whether the call changes nothing at all."""
        return self.effect == "reads" or self.is_dry_run

    @property
    def writes(self) -> bool:
        """Whether the call may write in the project."""
        return not self.read_only and self.effect != "cache"

    @property
    def changes_packages(self) -> bool:
        """Whether the call may rewrite composer.json, composer.lock and vendor/."""
        return self.effect == "changes" and not self.is_dry_run

    def is_answered(self, output: str) -> bool:
        """Tell whether the output answers the question, whatever the exit code."""
        return bool(self.answer and re.search(self.answer, output, re.MULTILINE))

    def problems(self) -> Iterable[str]:
        """Return what is wrong with the operation's own parameters."""
        return ()

    def options(self) -> list[str]:
        """Return Composer's flags. Each boolean parameter has the name of one."""
        values = attrs.asdict(self, recurse=False)
        flags = [f"--{key.replace('_', '-')}" for key, value in values.items() if value is True]
        ignored = values.get("ignore_platform_reqs")
        if isinstance(ignored, tuple):
            flags += [f"--ignore-platform-req={name}" for name in ignored]
        return [*flags, "--no-progress"] if self.effect == "changes" else flags

    def operands(self) -> Iterable[str]:
        """Return the arguments that are no flags."""
        return ()

    def argv(self, *options: str) -> list[str]:
        """Return the arguments. All free text of the model's stands after `--`."""
        operands = [*self.operands()]
        separated = ["--", *operands] if operands else []
        return [self.name.replace("_", "-"), *self.options(), *options, *separated]


@attrs.frozen
class Install(Operation):
    name = "install"
    effect = "changes"

    no_dev: bool = False
    prefer_dist: bool = True
    optimize_autoloader: bool = True
    no_scripts: bool = False
    ignore_platform_reqs: IgnoredRequirements = False
    dry_run: bool = False


@attrs.frozen
class Update(Operation):
    name = "update"
    effect = "changes"

    packages: Annotated[tuple[str, ...], _PACKAGES] = ()
    with_all_dependencies: bool = False
    no_dev: bool = False
    no_scripts: bool = False
    ignore_platform_reqs: IgnoredRequirements = False
    dry_run: bool = False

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
        dict[str, str], MinLen(1), '{"vendor/name":"^1.0"}; "" is the newest'
    ]
    dev: bool = False
    with_all_dependencies: bool = False
    no_scripts: bool = False
    ignore_platform_reqs: IgnoredRequirements = False
    dry_run: bool = False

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
    no_scripts: bool = False
    ignore_platform_reqs: IgnoredRequirements = False
    dry_run: bool = False

    def problems(self) -> Iterable[str]:
        return _bad_names("packages", self.packages, wildcards=True)

    def operands(self) -> Iterable[str]:
        return self.packages


@attrs.frozen
class DumpAutoload(Operation):
    name = "dump_autoload"
    effect = "runs"

    optimize: bool = True
    classmap_authoritative: bool = False
    no_scripts: bool = False


@attrs.frozen
class Validate(Operation):
    name = "validate"

    no_check_publish: bool = True


@attrs.frozen
class Outdated(Operation):
    name = "outdated"

    direct: bool = True


@attrs.frozen
class Diagnose(Operation):
    name = "diagnose"


@attrs.frozen
class Show(Operation):
    name = "show"

    package: str | None = None
    tree: bool = False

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

    package: str
    tree: bool = False

    def problems(self) -> Iterable[str]:
        return _bad_names("package", [self.package], wildcards=False)

    def operands(self) -> Iterable[str]:
        return [self.package]


@attrs.frozen
class Prohibits(Operation):
    name = "prohibits"
    # The closing hint is left out for a platform package, so a row of the table counts too.
    answer = r"Not finding what you were|^(?:\S+/\S+|__root__) +\S+ +(?:requires|conflicts) "

    package: str
    constraint: Annotated[str | None, "default is the newest"] = None

    def problems(self) -> Iterable[str]:
        yield from _bad_names("package", [self.package], wildcards=False)
        yield from _flag_like("constraint", [self.constraint or ""])

    def operands(self) -> Iterable[str]:
        return [self.package, self.constraint or ""]


@attrs.frozen
class RunScript(Operation):
    name = "run_script"
    effect = "runs"

    script: Annotated[str, MinLen(1)]
    args: tuple[str, ...] = ()

    def problems(self) -> Iterable[str]:
        yield from _flag_like("script", [self.script])
        yield from (_problem("args", arg, "holds a NUL") for arg in self.args if "\0" in arg)

    def operands(self) -> Iterable[str]:
        return [self.script, *self.args]


@attrs.frozen
class ClearCache(Operation):
    name = "clear_cache"
    effect = "cache"


@attrs.frozen
class Audit(Operation):
    name = "audit"

    no_dev: bool = False

    def options(self) -> list[str]:
        return [*super().options(), "--format=plain"]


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
        Audit,
    )
}
