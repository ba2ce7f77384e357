"""`toolcall changes` and `toolcall undo`."""

import contextlib
import re
import shutil
import sys
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any, Protocol

import click

from toolcall_spi import Project, ToolConfigurationError

from .options import Options, project_options

GROUP = "toolcall.history"

_DOUBTS = {
    "background": "made while a job ran, so possibly by you",
    "interrupted": "cut short, so possibly partly by you",
    "shared": "another call ran at the same time",
}
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
# The agent chose these texts, and must not be able to move the cursor or to reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class HistoryReview(Protocol):
    """What the entry point of the group `toolcall.history` makes of a `Project` and a folder."""

    def changes(self, limit: int) -> list[dict[str, Any]]: ...

    def change(self, number: int) -> dict[str, Any]: ...

    def diff(self, number: int) -> Iterator[str]: ...

    def undo(self, number: int | None, path: str | None, skip_changed: bool) -> dict[str, Any]: ...


@click.command()
@click.argument("number", metavar="[ID]", type=int, required=False)
@click.option(
    "--limit", "-n", type=click.IntRange(1, 10**6), default=20, help="How many.  [default: 20]"
)
@project_options
def changes(options: Options, number: int | None, limit: int) -> None:
    """List what the agent changed, or show the diff of the change ID.

    Secrets are masked.
    """
    with _review(options) as review:
        if number is None:
            _print_table(review.changes(limit))
            return
        change = review.change(number)
        _print(f"Change {number}, {_when(change)}, {_paths(change)}{_remarks(change)}", bold=True)
        for line in _what(change).splitlines():
            _print(f"    {line}")
        for line in "".join(_diff(review, number)).split("\n")[:-1]:
            _print(line.removesuffix("\r"), fg=_COLOURS.get(line[:1]), bold=line[:1].isalpha())


@click.command()
@click.argument("number", metavar="[ID]", type=int, required=False)
@click.option("--path", help="Only this file or folder, from the project folder.")
@click.option("--skip-changed", is_flag=True, help="Leave the files that have changed since.")
@project_options
def undo(options: Options, number: int | None, path: str | None, skip_changed: bool) -> None:
    """Take back the change ID, or else the agent's latest.

    It refuses if that would destroy newer work. Run it again to go further back.
    """
    with _review(options) as review:
        result = review.undo(number, path, skip_changed)
    _print(f"Change {result['change']['id']}: {_one_line(_what(result['change']), 200)}", bold=True)
    _print(result["message"])
    if result["changes"]:
        _print(f"To bring it back: toolcall undo {result['changes']['id']}")


@contextlib.contextmanager
def _review(options: Options) -> Iterator[HistoryReview]:
    from importlib.metadata import entry_points  # Slow to import, and few commands need it.

    options.require_project()
    points = [*entry_points(group=GROUP)]
    if not points:
        raise ToolConfigurationError("This command needs toolcall-file-tool. Install that.")
    settings = options.settings()["project"]
    if not isinstance(settings, dict):
        raise ToolConfigurationError('"project" must be a table of settings.')
    with contextlib.closing(Project(settings)) as project:
        yield points[0].load()(project, options.folder)


def _diff(review: HistoryReview, number: int) -> Iterator[str]:
    for line in review.diff(number):
        if line[:1].isalpha():  # A heading, whose path may itself hold a line break.
            yield "\n" + _escaped(line.removesuffix("\n")) + "\n"
        else:
            yield line


def _print_table(changes: list[dict[str, Any]]) -> None:
    if not changes:
        click.echo("No change is on record for this folder. To name another, use --root.", err=True)
        return
    rows = [("ID", "When", "Changed", "By")]
    rows += [(str(change["id"]), _when(change), _paths(change), "") for change in changes]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    lead = [f"{a:>{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}  {d}" for a, b, c, d in rows]
    _print(lead[0], bold=True)
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    for start, change in zip(lead[1:], changes, strict=True):
        remarks = _remarks(change)
        what = _one_line(_what(change), max(24, columns - len(start) - len(remarks)))
        _print(start + what + remarks, dim=change["undone"] == change["paths"])


def _when(change: dict[str, Any]) -> str:
    moment = datetime.fromtimestamp(change["time"])
    return moment.strftime("today %H:%M:%S" if moment.date() == date.today() else "%Y-%m-%d %H:%M")


def _paths(change: dict[str, Any]) -> str:
    return f"{change['paths']:,} {'file' if change['paths'] == 1 else 'files'}"


def _what(change: dict[str, Any]) -> str:
    return f"{change['tool'] or 'between calls'}: {change['summary']}"


def _remarks(change: dict[str, Any]) -> str:
    remarks = []
    if change["undone"]:
        remarks.append("undone" if change["undone"] == change["paths"] else "partly undone")
    if change["doubt"]:
        remarks.append(_DOUBTS[change["doubt"]])
    return f" ({'; '.join(remarks)})" if remarks else ""


def _one_line(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 3] + "..."


def _escaped(text: str) -> str:
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _print(line: str, **style: Any) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    click.secho(_escaped(line).encode(encoding, "backslashreplace").decode(encoding), **style)
