"""Find where the values stand in `.env`, INI, TOML, YAML, JSON and PHP settings.

The formats' own parsers give no positions and stop at the first mistake. Masking needs the
positions, and has to work on a broken file or on one line of a diff. Text that fits no rule
here is reported as `other`, so that the caller can hide it.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ._keys import is_secret_key


class Item(NamedTuple):
    """A stretch of a file, and the key that it belongs to."""

    kind: Literal["quoted", "bare", "comment", "other", "section"]
    """A value between its quotes; a value without quotes; a comment; a line that fits no rule, or
    goes on with the value above it; or, as an empty stretch, a key that starts a section."""
    key: str
    start: int
    end: int
    parent: str = ""
    """The nearest enclosing key that has a secret's name, if there is one."""


class _Outer(NamedTuple):
    """A key, as the lines that are indented beneath it see it."""

    indent: int
    key: str
    parent: str
    has_block: bool = False
    """Whether those lines are all one text, as they are after YAML's `|`."""


_LINE = re.compile(r"([^\S\r\n]*+)([^\r\n]*+)(?:\r\n?|\n|\Z)")
_KEY = re.compile(
    r"""(?:(?:export|set|declare[ ]-x)[^\S\r\n]++)?
    (?: define\([ ]*+["'](?P<constant>\w++)["'][ ]*+,
      | (?: "(?P<double>[^"\\\r\n]{1,300}+)" | '(?P<single>[^'\r\n]{1,300}+)'
          | (?P<plain>\$?[\w.-]{1,300}+(?:\[\])?|[@/][^\s=]{1,300}+(?=[ \t]*+=)) )
        [^\S\r\n]*+(?:=>(?=[ "'])|=|:(?=[\s"']|\Z)) )
    [^\S\r\n]*+""",
    re.VERBOSE,
)
_QUOTED = re.compile(
    r""""{3}((?>\\.|[^\\])*?)"{3}(?!") | '{3}(.*?)'{3}(?!') | "((?>[^"\\]|\\.)*+)" | `([^`]*+)`
    # Dialects write an apostrophe as '', as '\'' or as \'. In a shell, \' ends the value.
    | '((?>[^'\\]|''|'\\''|\\\\|\\'(?![ \t,;)]*+(?:[\r\n]|\Z))|\\)*+)' """,
    re.VERBOSE | re.DOTALL,
)
_AFTER_VALUE = re.compile(r"(?>[^\S\r\n]|[,;)])*+((?:#|//)[^\r\n]*+)?(?:\r\n?|\n|\Z)")
_INLINE_COMMENT = re.compile(r"(?<=\s)#")
# INI files have no inline comments, so "a #b" may be the whole of a password.
_COMMENT_AFTER_SECRET = re.compile(r"(?<=\s)#(?!\S)")
_COMMENT_START = re.compile(r"(?:[#;]++|//(?=\s|$)|/\*++|\*(?=\s))\s*+")
_LIST_MARK = re.compile(r"(?>-[ \t]++)*+")
_PUNCTUATION = re.compile(r"[\[\]{}(),;\s]*+|---|-|\*/|<\?php|return (?:array ?\(|\[)")
_SECTION = re.compile(r"\[\[?([\w.:@/\"' -]{1,200}+)\]\]?\s*+")
_BLOCK_SCALAR = re.compile(r"(?:!!\w++ )?[|>][-+\d]{0,2}+(?:[ \t]++#\s.*)?")
_OPENING_BRACKET = re.compile(r"[{\[]|array ?\(")
# The commands that `.envrc` files are made of. The rest of such a line is judged as a comment is.
_COMMAND = re.compile(
    r"(?:use|layout|dotenv\w*|source\w*|watch_file|PATH_add|unset|strict_env)(?:\s|$)|(?:fi|else)$"
)
_TOKEN = re.compile(
    r""""(?P<double>(?>[^"\\\r\n]|\\.)*+)"|'(?P<single>[^'\r\n]*+)'
    |(?P<comment>(?<!\S)(?://|\#)[^\r\n]*+)|(?P<open>[{\[])|(?P<close>[}\]])
    |(?P<bare>(?>\$\{[^{}\s]*+\}|[^\s{}\[\],:=]|:(?![\s"'\[{\d]|true|false|null))++)""",
    re.VERBOSE,
)
_AFTER_KEY = re.compile(r"\s*+[:=]")
# TOML can start with "[[table]]".
_JSON_START = re.compile(r"\ufeff?(?>\s|//[^\n]*+)*+(?:\{|\[\s*+(?:\{|\[(?![A-Za-z_])))")
_FLOW_START = re.compile(r"""\{\s*+(?:["']|[\w-]++\s*+[:=]\s)|\[""")
_FLAG = re.compile(r"--[\w-]+")


def parse(text: str) -> Iterator[Item]:
    """Yield the values, comments and unrecognised stretches of a file, in linear time."""
    items = _flow(text, 0, len(text), "", "") if _JSON_START.match(text) else _lines(text)
    flag = ""
    for item in items:
        value = text[item.start : item.end]
        # In a list of arguments, the key of a value is the flag before it.
        yield item._replace(key=flag) if flag and not value.startswith("-") else item
        flag = value if _FLAG.fullmatch(value) and is_secret_key(value) else ""


def _flow(text: str, start: int, end: int, key: str, parent: str) -> Iterator[Item]:
    """Read JSON, or the part of YAML or TOML that stands in brackets."""
    enclosing: list[tuple[str, str]] = []
    for token in _TOKEN.finditer(text, start, end):
        group = token.lastgroup or ""
        if group == "open":
            enclosing.append((key, parent))
            parent = key if is_secret_key(key) else parent
        elif group == "close":
            key, parent = enclosing.pop() if enclosing else (key, parent)
        elif group == "comment":
            yield Item("comment", "", *token.span())
        elif _AFTER_KEY.match(text, token.end(), end):
            key = token[group]
        else:
            yield Item("bare" if group == "bare" else "quoted", key, *token.span(group), parent)


def _lines(text: str) -> Iterator[Item]:
    """Read a format that has one key on a line, and nests by indentation."""
    enclosing = [_Outer(-1, "", "")]
    position = 1 if text.startswith("\ufeff") else 0
    while position < len(text) and (line := _LINE.match(text, position)):
        position, indent = line.end(), len(line[1])
        start, end = line.start(2), line.start(2) + len(line[2].rstrip())
        if start == end:
            continue
        in_list = text.startswith("- ", start)
        while enclosing[-1].indent >= indent + in_list:
            enclosing.pop()
        outer = enclosing[-1]
        if outer.has_block:
            yield Item("other", outer.key, start, end, outer.parent)
            continue

        comment = _COMMENT_START.match(text, start, end)
        lead = comment or _LIST_MARK.match(text, start, end)
        start = lead.end() if lead else start
        named = _KEY.match(text, start, end)
        key = named[named.lastgroup or 0] if named else outer.key
        rest = Item("bare", key, named.end() if named else start, end, outer.parent)
        if comment and not (named and ("=" in named[0] or is_secret_key(key))):
            yield Item("comment", "", start, end)
            continue
        is_in_brackets = outer.key and text.startswith(("'", '"', "{"), start)
        if not (named or in_list or is_in_brackets):
            yield from _line_without_key(text, rest._replace(kind="other"))
            continue

        # A list item's own key stands after the dash, and so deeper than the line starts.
        inner = _Outer(indent + in_list * (2 if named else 1), key, outer.parent)
        has_block = _BLOCK_SCALAR.fullmatch(text, rest.start, end) is not None
        if has_block or rest.start == end or _OPENING_BRACKET.fullmatch(text, rest.start, end):
            yield Item("section", key, start, start)
            is_nested = rest.start < end or (named and ":" in named[0])
            parent = key if is_nested and is_secret_key(key) else outer.parent
            inner = inner._replace(parent=parent, has_block=has_block)
        else:
            # A quote that opens in a comment does not reach into the next lines.
            items, after = _value(text, rest, position if comment else len(text))
            position = max(position, after)
            yield from items
        if not comment:
            enclosing.append(inner)


def _line_without_key(text: str, line: Item) -> Iterator[Item]:
    content = text[line.start : line.end]
    if section := _SECTION.fullmatch(content):
        yield Item("section", section[1], line.start, line.start)
    elif _COMMAND.match(content):
        yield line._replace(kind="comment")
    elif not _PUNCTUATION.fullmatch(content):
        yield line


def _value(text: str, rest: Item, limit: int) -> tuple[list[Item], int]:
    """Split the rest of a line into its value and comment. Also return where reading goes on."""
    quoted = _QUOTED.match(text, rest.start, limit)
    after = quoted and _AFTER_VALUE.match(text, quoted.end())
    if quoted and after:
        start, end = quoted.span(quoted.lastindex or 0)
        items = [rest._replace(kind="quoted", start=start, end=end)]
        if after[1]:
            items.append(Item("comment", "", *after.span(1)))
        return items, after.end()
    content = text[rest.start : rest.end]
    in_brackets = _FLOW_START.match(content) and content.rstrip(",").endswith(("]", "}"))
    # A password may itself stand in square brackets, but then it holds no quoted list item.
    if in_brackets and (not is_secret_key(rest.key) or re.match(r"""\{|\[\s*+["'{]""", content)):
        return list(_flow(text, rest.start, rest.end, rest.key, rest.parent)), rest.end
    comment_start = _COMMENT_AFTER_SECRET if is_secret_key(rest.key) else _INLINE_COMMENT
    comment = comment_start.search(text, rest.start, rest.end)
    if not comment:
        return [rest], rest.end
    end = rest.start + len(text[rest.start : comment.start()].rstrip())
    return [rest._replace(end=end), Item("comment", "", comment.start(), rest.end)], rest.end
