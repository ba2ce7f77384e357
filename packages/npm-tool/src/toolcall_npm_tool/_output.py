"""Drop npm's own noise, and say what its output means inside the sandbox.

Each pattern matches lines that npm itself writes. Whatever else a script prints is kept.
"""

import re
from collections.abc import Iterator

_ERROR = "npm (?:error|ERR!)"
_WARN = "npm (?:warn|WARN)"
_NOISE = re.compile(
    "|".join(
        [
            r"^\n?\d+ packages? (?:is|are) looking for funding\n  run `npm fund` for details\n",
            r"^npm notice\n(?:npm notice (?:New \w+ version of npm|Changelog:|To update|Run ).*\n)+"
            r"npm notice\n",
            # Settings that this tool or the user gave, which the model cannot change.
            rf"^{_WARN} Unknown (?:user|env|global|builtin) config .*\n",
            # These files lie outside the project, where no tool can read them.
            rf"^{_ERROR} A complete log of this run can be found in:.*\n",
            rf"^(?:{_ERROR} ?\n){{0,2}}{_ERROR} For a full report see:\n{_ERROR} .*-report\.txt\n",
        ]
    ),
    re.MULTILINE,
)
# The manual that follows a usage error. The error and the "Usage:" lines come before it.
_OPTIONS = re.compile(
    rf"^{_ERROR} ?\n{_ERROR} Options:\n(?>{_ERROR}(?: (?:[\[ ]|alias).*| )?\n){{1,400}}+"
    rf'{_ERROR} Run "npm help .*\n',
    re.MULTILINE,
)
_DEPRECATED = re.compile(rf"^{_WARN} deprecated @?[^\s@]++@[^\s:]++: .*\n?", re.MULTILINE)
_ENGINE = re.compile(
    rf"^({_WARN} EBADENGINE) Unsupported engine \{{\n((?>\1  .*\n){{1,20}}+)\1 \}}$", re.MULTILINE
)
# The second form is npm 12's.
_BANNER = re.compile(r"^\n> (?:\S++ )?\S++\n(?>> .*\n)++\n|^npm notice run .*\n", re.MULTILINE)
_UNAUTHORIZED = re.compile(
    rf'^{_ERROR} code (?:E401|E403|ENEEDAUTH)$|^{_WARN} audit 40[13] |"code": "E40[13]"',
    re.MULTILINE,
)
# Many registries answer 404 for a private package.
_SCOPED_NOT_FOUND = re.compile(rf"^{_ERROR} 404 Not Found - GET \S*/@", re.MULTILINE)


def compact(text: str) -> str:
    """Return one stream without npm's noise."""
    text = _OPTIONS.sub("", _NOISE.sub("", text))
    text = _ENGINE.sub(lambda m: " ".join([m[1], *m[2].replace(m[1], "").split()]), text)
    text, count = _DEPRECATED.subn("", text)
    if count:
        noun = "package" if count == 1 else "packages"
        text = f"npm warn {count} deprecated {noun} (--loglevel=warn lists them)\n{text}"
    return text


def compact_job(text: str) -> str:
    """Also drop npm's echo of the script, which may hold the very word that is waited for."""
    return _BANNER.sub("", compact(text))


def credential_notes(
    text: str, *, credentials_passed: bool, credentials_held: bool
) -> Iterator[str]:
    """Say which credentials npm had, if the output shows that a registry wanted some."""
    if _UNAUTHORIZED.search(text) or (credentials_held and _SCOPED_NOT_FOUND.search(text)):
        variables = "A variable that the project's .npmrc names must be listed in pass_env."
        if credentials_passed:
            yield f"npm had the user's registry credentials; scripts never do. {variables}"
        else:
            yield (
                "npm ran without the user's registry credentials. The operator can pass them "
                f"with npm_tool's pass_credentials = true; scripts never get them. {variables}"
            )
