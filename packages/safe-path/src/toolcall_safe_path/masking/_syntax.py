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
    """A stretch of a file. For a value in quotes, it is what lies between them."""

    kind: Literal["quoted", "bare", "comment", "other", "section"]
    key: str
    start: int
    end: int
    parent: str = ""
    """The nearest enclosing key that has a secret's name, if there is one."""


_LINE = re.compile(r"([^\S\r\n]*+)([^\r\n]*+)(?:\r\n?|\n|\Z)")
_KEY = re.compile(
    r"""(?:(?:export|set|declare[ ]-x)[^\S\r\n]++)?
    (?: define\([ ]*+["'](?P<constant>\w++)["'][ ]*+,
      | (?: "(?P<double>[^"\r\n]{1,300}+)" | '(?P<single>[^'\r\n]{1,300}+)'
          | (?P<plain>\$?[\w.-]{1,300}+(?:\[\])?|[@/][^\s=]{1,300}+(?=[ \t]*+=)) )
        [^\S\r\n]*+(?:=>(?=[ "'])|=|:(?=[\s"']|\Z)) )
    [^\S\r\n]*+""",
    re.VERBOSE,
)
_QUOTED = re.compile(
    r'''"""(.*?)"""|\'\'\'(.*?)\'\'\'|"((?>[^"\\]|\\.)*+)"|`([^`]*+)`
    |'((?>[^'\\]|''|'\\''|\\'(?![ \t,;)]*+(?:[\r\n]|\Z))|\\)*+)\'''',
    re.VERBOSE | re.DOTALL,
)
_AFTER_VALUE = re.compile(r"(?>[^\S\r\n]|[,;)])*+((?:#|//)[^\r\n]*+)?(?:\r\n?|\n|\Z)")
_INLINE_COMMENT = re.compile(r"(?<=\s)#")
_COMMENT_START = re.compile(r"(?:[#;]++|//(?=\s|$)|/\*++|\*(?=\s))\s*+")
_LIST_MARK = re.compile(r"(?>-[ \t]++)*+")
_PUNCTUATION = re.compile(r"[\[\]{}(),;\s]*+|---|-|\*/|<\?php|return (?:array ?\(|\[)")
_SECTION = re.compile(r"\[\[?([\w.:@/\"' -]{1,200}+)\]\]?\s*+")
_BLOCK_SCALAR = re.compile(r"[|>][+-]?\d?")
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
_JSON_START = re.compile(r"\ufeff?(?>\s|//[^\n]*+)*+(?:\{|\[\s*+[{\[])")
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
    # Each key that has no value on its own line, with its indentation and whether text follows.
    enclosing: list[tuple[int, str, str, bool]] = []
    position = 1 if text.startswith("\ufeff") else 0
    while position < len(text) and (line := _LINE.match(text, position)):
        position, indent = line.end(), len(line[1])
        start, end = line.start(2), line.start(2) + len(line[2].rstrip())
        if start == end:
            continue
        in_list = text.startswith("- ", start)
        while enclosing and enclosing[-1][0] >= indent + in_list:
            enclosing.pop()
        _, outer, parent, in_block = enclosing[-1] if enclosing else (0, "", "", False)
        if in_block:
            yield Item("other", outer, start, end, parent)
            continue
        comment = _COMMENT_START.match(text, start, end)
        lead = comment or _LIST_MARK.match(text, start, end)
        start = lead.end() if lead else start
        named = _KEY.match(text, start, end)
        key = named[named.lastgroup or 0] if named else outer
        if comment and not (named and ("=" in named[0] or is_secret_key(key))):
            yield Item("comment", "", start, end)
        elif named and (named.end() == end or _BLOCK_SCALAR.fullmatch(text, named.end(), end)):
            yield Item("section", key, start, start)
            if ":" in named[0]:
                inner = key if is_secret_key(key) else parent
                enclosing.append((indent + 2 * in_list, key, inner, named.end() < end))
        elif named or (in_list and start < end):
            # A quote that opens in a comment does not reach into the next lines.
            limit = position if comment else len(text)
            value = named.end() if named else start
            items, after = _value(text, Item("bare", key, value, end, parent), limit)
            position = max(position, after)
            yield from items
        else:
            yield from _line_without_key(text, Item("other", outer, start, end, parent))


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
    if content in ("{", "[", "array (", "array("):
        return [], rest.end
    in_brackets = _FLOW_START.match(content) and content.rstrip(",").endswith(("]", "}"))
    if in_brackets and (content[0] == "{" or not is_secret_key(rest.key) or '"' in content):
        return list(_flow(text, rest.start, rest.end, rest.key, rest.parent)), rest.end
    comment = _INLINE_COMMENT.search(text, rest.start, rest.end)
    if not comment:
        return [rest], rest.end
    end = rest.start + len(text[rest.start : comment.start()].rstrip())
    return [rest._replace(end=end), Item("comment", "", comment.start(), rest.end)], rest.end
