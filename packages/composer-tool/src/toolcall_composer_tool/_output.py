"""Read what Composer printed: drop the noise, and say what to do about a failure."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator

from ._settings import ComposerSettings

# Symfony Console breaks an error at the terminal's width, even inside a word or a secret. Test
# runners draw lines across the whole width, so scripts get an ordinary one.
COLUMNS = 4000
SCRIPT_COLUMNS = 160

_QUESTION = (
    r"(?:[\[(]y(?:es)?[/,]no?\b[^\n]{0,30}|\[(?:yes|no)\]\??|press (?:any key|enter|return)"
    r"[^\n]{0,30}|\b(?:password|passphrase|username)\b[^\n:]{0,20}(?: for [^\n]{1,200})?:)"
)
# A question on an unfinished line, or the same one asked over and over of a closed input.
PROMPT = re.compile(rf"(?im){_QUESTION} ?\Z|^(?=.*{_QUESTION})(.+\n)(?>(?:.*\n){{0,3}}?\1){{7}}")

_BOX = re.compile(
    r"^(?:\n(?P<origin>In \S+ line \d+:)\n|\n)(?P<edge> {5,})\n(?P<body>(?:  .*\n)+?)(?P=edge)\n\n",
    re.MULTILINE,
)
_USAGE = re.compile(
    r"^[a-z-]+ \[-[^\n]*\]( \[--\][^\n]*)?\n\n?\Z|^(diagnose|clear-cache)\n\n\Z", re.M
)
_NOISE = re.compile(
    r"^(?:  - Downloading \S+ \(.*\)|\d+ packages? you are using (?:is|are) looking for funding\."
    r"|Use the `composer fund` command.*|Loading composer repositories with package information"
    r"|To enable extensions, verify .*(?>\n    - .*)*+\nYou can also run `php --ini` .*"
    r"|Running composer update \S.*"
    r"|Updating dependencies(?=\n(?:Lock file|Nothing to modify|Your requirements))"
    r"|Generating .*autoload files.*(?=\nGenerated )"
    r"|Composer is operating significantly slower than normal .*"
    r"|Composer could not detect the root package .*|\d+ package suggestions? w.* added.*)\n",
    re.MULTILINE,
)
_WROTE = re.compile(r"^.*composer\.json has been (?:updated|created)\n", re.MULTILINE)
_REVERTED = re.compile(r"^\w+ failed, (?:reverting|deleting) .*\n", re.MULTILINE)
_STEP = re.compile(
    r"^  - (?:Locking|Installing|Upgrading|Downgrading|Removing) (\S+ \(.*?\)).*\n", re.MULTILINE
)
_PLUGIN = re.compile(r"([\w.-]{1,200}/[\w.-]{1,200}) contains a Composer plugin which is blocked")
_PLUGIN_ADVICE = re.compile(r'^You can run "composer config --no-plugins allow-plugins.*\n', re.M)
_PLATFORM_ADVICE = re.compile(r"--ignore-platform-req=([\w.-]+)")
_FAILED_SCRIPT = re.compile(
    r"^Script .* handling the ([\w-]+) event (?:returned with|terminated with)", re.MULTILINE
)
_HOOKS_REFUSED = re.compile(
    r"\.git/(?:hooks|config).{0,200}(?:read-only file system|not permitted|not writable|busy)",
    re.IGNORECASE,
)
_AUTHENTICATION = re.compile(
    r"HTTP[/\d.]* 40[13]|Could not authenticate against|interactive console to authenticate"
)


def tidy(text: str, columns: int, redact: Callable[[str], str]) -> str:
    """Take errors out of their boxes, and drop the usage line and what is said twice."""
    if _BOX.search(text):
        # The place in Composer's own source helps nobody. That in a script's PHP code does.
        keep_origin = "terminated with an exception" in text or not _USAGE.search(text)
        text = _BOX.sub(lambda box: _unbox(box, columns, keep_origin), _USAGE.sub("", text))
        text = redact(text)  # a secret that the box had cut in two is whole again
    text = _once(text)
    return _PLUGIN_ADVICE.sub("", _NOISE.sub("", text)).replace(": Extracting archive\n", "\n")


def _once(text: str) -> str:
    """Composer lists each change for the lock file, and again for vendor/."""
    locking, heading, installing = text.partition("Package operations:")
    before, lock_heading, planned = locking.partition("Lock file operations:")
    done = set(_STEP.findall(installing))
    planned = _STEP.sub(lambda line: "" if line[1] in done else line[0], planned)
    return before + lock_heading + planned + heading + installing


def drop_untrue(text: str, *, dry_run: bool, removed: Iterable[str]) -> str:
    """Drop claims of a write that does not last, and warnings about an earlier step's removal."""
    for name in removed:
        warning = f"{name.lower()} is not required in your composer.json and has not been removed\n"
        text = text.replace(warning, "")
    if dry_run or _REVERTED.search(text):
        text = _WROTE.sub("", text)
    return _REVERTED.sub("", text) if dry_run else text


def _unbox(box: re.Match[str], columns: int, keep_origin: bool) -> str:
    """Return the text of an error box, with the lines that its width broke joined again."""
    wraps = len(box["edge"]) == columns - 1
    lines = [box["origin"] + "\n"] if keep_origin and box["origin"] else []
    for line in box["body"].split("\n")[:-1]:
        content = line[2:-2]
        # A line that was cut fills the box, unless the cut fell just after a space.
        cut = wraps and not content.endswith("  ")
        lines.append(content if cut else content.rstrip() + "\n")
    return "".join(lines).rstrip() + "\n"


def advice(stderr: str, settings: ComposerSettings) -> Iterator[str]:
    """Yield the ways out of the failures that our own rules cause."""
    for name in dict.fromkeys(_PLUGIN.findall(stderr)):
        operator = 'add it to the setting "allow_plugins"'
        if settings.config_patch_mode == "SKIP":
            operator += ' and change "config_patch_mode" from SKIP'
        yield (
            f"Nobody has decided whether the plugin {name} may run. Set "
            f'"config": {{"allow-plugins": {{"{name}": true}}}} in composer.json, or false to '
            f"install it without running it. Or the operator can {operator}."
        )
    if "Use the option --with-all-dependencies" in stderr:
        yield 'To let locked packages move, send "with_all_dependencies" with require or update.'
    missing = dict.fromkeys(_PLATFORM_ADVICE.findall(stderr))
    if missing:
        yield f'To go on without them, send "ignore_platform_reqs": {json.dumps([*missing])}.'
    if _AUTHENTICATION.search(stderr) and not settings.pass_credentials:
        yield (
            "The user's Composer credentials were withheld. "
            'The operator can pass them with the setting "pass_credentials".'
        )
    if re.search(r"path \(.*\) repository does not exist|DirectoryIterator::__construct", stderr):
        yield (
            "A repository outside the project is hidden from Composer until the operator lists "
            'it in the project setting "read_paths".'
        )


def hooks(output: str, *, failed: bool) -> Iterator[str]:
    """Say that git hooks were not installed, if a script or a plugin tried to."""
    left = "Git hooks were left alone: they run on the host, so a person has to install them."
    if _HOOKS_REFUSED.search(output):
        yield f'{left} If that is what failed, send "no_scripts".' if failed else left
    elif "CaptainHook" in output and "plugin is disabled" in output:
        yield left


def reports_packages(stderr: str) -> bool:
    """Tell whether Composer says that it installed, updated or removed a package in vendor/."""
    return _STEP.search(stderr.partition("Package operations:")[2]) is not None


def may_have_locked(stderr: str) -> bool:
    """Tell whether Composer says that it wrote composer.lock, or may have in a part that is cut."""
    return "Writing lock file" in stderr or " omitted" in stderr


def unfinished_install(stderr: str) -> Iterator[str]:
    """Say how far a change that failed had come with vendor/."""
    script = _FAILED_SCRIPT.search(stderr)
    if script and script[1] in ("post-install-cmd", "post-update-cmd", "post-autoload-dump"):
        yield (
            f"The packages were in place, and only the {script[1]} script failed. Mend it and "
            'run it with "run_script", or send "no_scripts" to go without it.'
        )
    elif "Package operations:" in stderr or " bytes omitted" in stderr:
        yield 'vendor/ may no longer match composer.lock. Run "install".'


def ending(how: str, settings: ComposerSettings, asked: int | None) -> Iterator[str]:
    """Say why a run was ended, unless it ended by itself. `asked` is the call's own timeout."""
    if how == "timeout":
        seconds = asked or settings.hard_timeout_seconds or 0
        longest = max(settings.max_timeout or 0, settings.hard_timeout_seconds or math.inf)
        remedy = 'The operator can raise "hard_timeout_seconds".'
        remedy = 'Send a longer "timeout".' if seconds < longest else remedy
        yield f"Hard timeout: Composer was ended after {seconds} seconds. {remedy}"
    elif how == "idle":
        yield (
            "Activity timeout: Composer was ended after printing nothing for "
            f"{settings.activity_timeout_seconds} seconds. "
            'The operator can raise "activity_timeout_seconds".'
        )
    elif how == "matched":
        yield (
            "Interactive mode is not allowed here. The run was ended at a prompt, which nobody "
            "can answer: pass the answer as an argument, such as --force. The operator's "
            'setting is "non_interactive_enforced".'
        )
    elif how == "cancelled":
        yield "The call was cancelled."
