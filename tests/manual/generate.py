"""Writes the manual's pages of flags and settings: `python -m tests.manual.generate`.

The pages are laid out here, because argparse's own layout depends on the version of Python and on
the width of the terminal.
"""

import argparse
import inspect
import json
import re
import textwrap
from pathlib import Path

from symserver.cli.compat import llvm_symbolizer
from symserver.cli.main import COMMANDS, command_parser
from symserver.settings import DECLARATIONS

ROOT = Path(__file__).parents[2]
COMMAND = "python -m tests.manual.generate"
_SHARED = ("config", "data", "catalog", "blobs")

_FLAGS_OPENING = f"""\
# Flags

This page lists every command with its arguments and flags. [Commands](commands.md) explains what
the commands do, and [Settings](settings.md) lists what you can set without a flag.
`{COMMAND}` writes this page from the code, so make any change there.

Every command prints its flags with `--help`, and `symserver --version` prints the version."""

_SHARED_OPENING = """\
## Shared flags

Every `symserver` command takes these flags, before or after the command's name. `symserver
debuginfod` takes only `--config` and `--data`."""

_SETTINGS_OPENING = f"""\
# Settings

You can give a setting as a flag, as an environment variable, or in a TOML file that you name with
`--config FILE` or `SYMSERVER_CONFIG`. A flag overrides a variable, which overrides the file. In the
file, every setting stands at the top level, and a relative path starts from the file's directory.
[config.example.toml](../../config.example.toml) is a file to start from, and [Flags](flags.md) says
which commands take each flag.

- A **size** is a number of bytes, or has a unit: `"500MB"` counts in thousands, and `"20GiB"` and
  `"20G"` count in 1024s.
- A **time** is a number of seconds, or has one of the units `ms`, `s`, `m`, `h`, `d` and `w`, as in
  `"5m"`.
- A **boolean** is `true` or `false`. `yes`, `no`, `on`, `off`, `1` and `0` work too.
- A **list** is a TOML array, and its flag may be repeated. A variable holds one item, unless the
  type below says what separates several.

`{COMMAND}` writes this page from the declarations in the code and the
comments in config.example.toml, so make any change there."""

# The type of a setting, by the name of the function that parses it.
_TYPES = {
    "address": "HOST:PORT",
    "boolean": "boolean",
    "bucket_url": "URL",
    "duration": "time",
    "parse_declarations": "list (newlines in the variable)",
    "parse_endpoint": "URL",
    "parse_headers": "list (commas in the variable)",
    "parse_names": "list (spaces in the variable)",
    "parse_upstreams": "list of URLs (spaces in the variable)",
    "path": "path",
    "paths": "list of paths (colons in the variable)",
    "patterns": "list of regular expressions",
    "platforms": "list (commas in the variable)",
    "postgres_url": "URL",
    "prefix_maps": "list of PREFIX=DIR",
    "size": "size",
    "text": "text",
}


def _table(headings, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def _sentence(text):
    """A help text as a sentence. A first word such as `perf's` keeps its spelling."""
    text = " ".join(text.split())
    return re.sub(r"^[a-z]+[ ,]", lambda word: word[0].capitalize(), text).removesuffix(".") + "."


def _value(action):
    if action.choices and not action.metavar:
        return "{" + ",".join(action.choices) + "}"
    return action.metavar or action.dest.upper()


def _spelling(action, flags):
    if not flags:
        return _value(action)
    return ", ".join(flags) + ("" if action.nargs == 0 else f" {_value(action)}")


def _flag_table(actions):
    rows = ((f"`{_spelling(a, a.option_strings)}`", _sentence(a.help)) for a in actions)
    return _table(("Argument", "Meaning"), rows)


def _is_listed(action):
    return action.help != argparse.SUPPRESS and action.dest not in ("help", *_SHARED)


def _usage(parser):
    """Shows the arguments, and the flags that are required or that exclude each other."""
    words = [parser.prog, "[FLAGS]"]
    for group in parser._mutually_exclusive_groups:
        choice = " | ".join(_spelling(a, a.option_strings[:1]) for a in group._group_actions)
        words.append(f"({choice})" if group.required else f"[{choice}]")
    for action in sorted(parser._actions, key=lambda action: not action.option_strings):
        if not action.option_strings:
            shape = {None: "{}", "?": "[{}]", "*": "[{}...]", "+": "{}..."}[action.nargs]
            words.append(shape.format(_value(action)))
        elif action.required:
            words.append(_spelling(action, action.option_strings[:1]))
    lines = [words[0]]
    for word in words[1:]:
        if len(lines[-1]) + len(word) >= 100:
            lines.append(" " * len(parser.prog))
        lines[-1] += f" {word}"
    return "\n".join(["```", *lines, "```"])


def _command_section(parser):
    yield f"## {parser.prog}"
    yield _usage(parser)
    yield textwrap.fill(" ".join(parser.description.split()), 100, break_on_hyphens=False)
    positional, optional, *titled = parser._action_groups
    yield _flag_table(filter(_is_listed, positional._group_actions + optional._group_actions))
    for group in titled:
        yield _sentence(group.title).removesuffix(".") + ":"
        yield _flag_table(group._group_actions)


def flags_page():
    parsers = [*map(command_parser, COMMANDS), llvm_symbolizer.make_parser()]
    contents = [(f"[{n}](#symserver-{n})", _sentence(what)) for n, what in COMMANDS.items()]
    llvm = parsers[-1].prog
    contents.append((f"[{llvm}](#{llvm})", "Stand in for llvm-symbolizer, as a separate program."))
    parts = [_FLAGS_OPENING, _table(("Command", "Purpose"), contents), _SHARED_OPENING]
    parts.append(_flag_table(action for action in parsers[0]._actions if action.dest in _SHARED))
    for parser in parsers:
        parts += _command_section(parser)
    return "\n\n".join(parts) + "\n"


def _type(parse):
    maker = parse.__qualname__.partition(".")[0]
    given = inspect.getclosurevars(parse).nonlocals
    match maker:
        case "positive":
            return f"{_type(given['parse'])} above 0"
        case "with_unit":
            return f"{_type(given['parse'])} with its unit, or 0"
        case "size_from":
            return f"size from {given['least']}"
        case "one_of":
            return "one of " + ", ".join(f"`{word}`" for word in given["words"])
        case "integer":
            is_bounded = given["highest"] < 10**12
            return f"integer from {given['lowest']}" + f" to {given['highest']}" * is_bounded
    return _TYPES[maker]


def _setting_row(name, comment, flags):
    declared = DECLARATIONS[name]
    names = [name, f"SYMSERVER_{name.upper()}", *flags.get(name, [])]
    default = "unset" if declared.default is None else f"`{json.dumps(declared.default)}`"
    # The comment starts with the declared help, which tests/cli/test_config.py checks.
    meaning = " ".join(re.sub(r"(?m)^#", "", comment).split()).removesuffix(" There is no default.")
    meaning = re.sub(r'"([^" ]*\*[^" ]*)"', r"`\1`", meaning)  # Markdown would take * for emphasis
    return "<br>".join(f"`{each}`" for each in names), _type(declared.parse), default, meaning


def settings_page():
    actions = (action for name in COMMANDS for action in command_parser(name)._actions)
    flags = {action.dest: action.option_strings for action in actions if action.option_strings}
    parts = [_SETTINGS_OPENING]
    for group in (ROOT / "config.example.toml").read_text("utf-8").split("\n## ")[1:]:
        title, _, remark = group.partition("\n")[0].partition(". ")
        explained = re.findall(r"(?m)((?:^# .+\n)+)#(\w+) = ", group)
        rows = (_setting_row(name, comment, flags) for comment, name in explained)
        table = _table(("Setting, variable and flag", "Type", "Default", "Meaning"), rows)
        parts += filter(None, (f"## {title}", remark, table))
    return "\n\n".join(parts) + "\n"


PAGES = {"docs/reference/flags.md": flags_page, "docs/reference/settings.md": settings_page}

if __name__ == "__main__":
    for page, make in PAGES.items():
        (ROOT / page).write_text(make(), "utf-8")
