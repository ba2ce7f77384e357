"""`toolcall changes` and `toolcall undo`."""

import contextlib
import itertools
import os
import re
import shutil
import sys
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any, Protocol

import click

from toolcall_spi import Project, ToolConfigurationError, ToolExecutionError

from .options import Options, folder_options

GROUP = "toolcall.history"

# For each reason why a change may not be one call's work: words for the table, and a sentence.
_DOUBTS = {
    "background": ("possibly by you", "It was made while a job ran, so it may be your own work."),
    "interrupted": ("possibly by you", "The call was killed, so some of it may be your own work."),
    "shared": ("overlapped", "Another call ran at the same time, so some of it may be that one's."),
}
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
# The agent chose these texts, and must not be able to move the cursor or to reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class HistoryReview(Protocol):
    """What the entry point of the group `toolcall.history` makes of a `Project` and a folder.

    toolcall-file-tool provides it, and its `Review` documents the members.
    """

    folder: str

    def changes(self, limit: int) -> list[dict[str, Any]]: ...

    def change(self, number: int) -> dict[str, Any]: ...

    def diff(self, number: int, path: str | None) -> Iterator[tuple[str, Iterator[str]]]: ...

    def undo(self, number: int | None, path: str | None, skip_changed: bool) -> dict[str, Any]: ...


_number_argument = click.argument("number", metavar="[ID]", type=int, required=False)
_path_option = click.option("--path", metavar="PATH", help="Only this file or folder.")


@click.command()
@_number_argument
@_path_option
@click.option("--name-only", is_flag=True, help="List the change's files without their diffs.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1, 10**6),
    metavar="N",
    default=20,
    show_default=True,
    help="How many changes to list.",
)
@folder_options
def changes(
    options: Options, number: int | None, path: str | None, name_only: bool, limit: int
) -> None:
    """List what the agent changed, or show the diff of the change ID.

    Secrets are masked.
    """
    if number is None and (path or name_only):
        raise click.UsageError("--path and --name-only need the ID of a change.")
    with _review(options) as review:
        if number is not None:
            _page(_details(review, number, _located(options, path), name_only))
        elif found := review.changes(limit):
            _page(_table(found))
        else:
            advice = "To name another, use --root."
            click.echo(f"No change is on record for this folder. {advice}", err=True)


@click.command()
@_number_argument
@_path_option
@click.option("--skip-changed", is_flag=True, help="Leave the files that have changed since.")
@folder_options
def undo(options: Options, number: int | None, path: str | None, skip_changed: bool) -> None:
    """Take back the change ID, or else the agent's latest.

    It refuses if that would destroy newer work. Run it again to go further back.
    """
    with _review(options) as review:
        try:
            result = review.undo(number, _located(options, path), skip_changed)
        except ToolExecutionError as error:
            if number is not None:
                raise
            advice = "`toolcall changes` lists the IDs to choose from."
            raise ToolExecutionError(f"{error} {advice}") from error
    title = f"Change {result['change']['id']}: {_what(result['change'])}"
    click.echo(_styled(_one_line(title, _columns()), bold=True))
    click.echo(_styled(result["message"]))
    if result["changes"]:
        click.echo(f"To bring it back: toolcall undo {result['changes']['id']}")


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
        review: HistoryReview = points[0].load()(project, options.root)
        if options.root is None and review.folder != os.getcwd():
            click.echo(_styled(f"In the project {review.folder}"), err=True)
        yield review


def _located(options: Options, path: str | None) -> str | None:
    """Return a path that starts at `--root` if that is given, or else at the current folder."""
    return os.path.abspath(path) if path and options.root is None else path


def _details(review: HistoryReview, number: int, path: str | None, names: bool) -> Iterator[str]:
    change = review.change(number)
    title = f"Change {number}, {_when(change)}, {_files(change)}{_in_brackets(_state(change))}"
    yield _styled(title, bold=True)
    yield from (_styled(f"    {line}") for line in _what(change).splitlines())
    if change["doubt"]:
        yield _DOUBTS[change["doubt"]][1]
    if names:
        yield ""
    for heading, lines in review.diff(number, path):
        if names:
            yield _styled(heading)
        else:
            yield from ("", _styled(heading, bold=True))
            yield from (_styled(line, fg=_COLOURS.get(line[:1])) for line in lines)


def _table(changes: list[dict[str, Any]]) -> Iterator[str]:
    rows = [("ID", "When", "Changed", "By")]
    rows += [(str(change["id"]), _when(change), _files(change), "") for change in changes]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    lead = [f"{a:>{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}  {d}" for a, b, c, d in rows]
    yield _styled(lead[0], bold=True)
    for start, change in zip(lead[1:], changes, strict=True):
        doubt = _DOUBTS[change["doubt"]][0] if change["doubt"] else ""
        remarks = _in_brackets(_state(change), doubt)
        what = _one_line(_what(change), max(16, _columns() - len(start) - len(remarks)))
        yield _styled(start + what + remarks, dim=_state(change) == "undone" or None)


def _page(lines: Iterator[str]) -> None:
    """Print lines, through the user's pager if they overflow the terminal."""
    rows = shutil.get_terminal_size().lines
    start = [*itertools.islice(lines, rows)]
    every = itertools.chain(start, lines)
    if len(start) == rows and sys.stdout.isatty():
        click.echo_via_pager(f"{line}\n" for line in every)
        return
    for line in every:
        click.echo(line)


def _columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200


def _when(change: dict[str, Any]) -> str:
    moment = datetime.fromtimestamp(change["time"])
    return moment.strftime("today %H:%M" if moment.date() == date.today() else "%Y-%m-%d %H:%M")


def _files(change: dict[str, Any]) -> str:
    return f"{change['paths']:,} {'file' if change['paths'] == 1 else 'files'}"


def _what(change: dict[str, Any]) -> str:
    return f"{change['tool'] or 'beside a job'}: {change['summary']}"


def _state(change: dict[str, Any]) -> str:
    if not change["undone"]:
        return ""
    return "undone" if change["undone"] == change["paths"] else "partly undone"


def _in_brackets(*remarks: str) -> str:
    return f" ({'; '.join(filter(None, remarks))})" if any(remarks) else ""


def _one_line(text: str, width: int) -> str:
    text = "; ".join(" ".join(line.split()) for line in text.splitlines() if line.strip())
    return text if len(text) <= width else text[: width - 3] + "..."


def _styled(line: str, **style: Any) -> str:
    """Return a line that any terminal shows as it is, in a style of `click.style`."""
    line = _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), line)
    encoding = sys.stdout.encoding or "utf-8"
    line = line.encode(encoding, "backslashreplace").decode(encoding)
    return click.style(line, **style) if any(style.values()) else line
