"""Finds the module's name in the text that precedes `(+0x1295)` in one of glibc's frames.

glibc names a program by its `argv[0]`, which many servers overwrite with a title. Nothing marks
where a log's prefix ends and a title or a path with spaces begins, so there may be several answers.
"""

import functools
import re
from collections.abc import Sequence

from symserver.text.form import pattern

_LAST_WORD = pattern(r"""(?<![^\s()\[\]"'=:])[^\s()\[\]"'=:]++$""")
# Whatever follows a tab, a quote or syslog's `name[pid]: ` is the message.
_PREFIX_END = pattern(r"""\t|"|\[\d++\]: """)
_PATH_START = pattern(r"""(?<![^\s'=(\[])\.{0,2}/(?=[^\s/])""")
# Redis and its forks: `redis-server *:6379 [cluster]`
_LISTENER = pattern(r"(?<!\S)(\S++) (?:\S*:\d++|unixsocket:\S++)(?> \[\w++\])*+$")
# PostgreSQL, nginx, sshd, php-fpm and the other users of setproctitle: `nginx: worker process`
_TITLE = re.compile(r"(?<!\S)([a-z][\w.+-]*+): ")
_LONGEST = 1024  # of a title or a path
_MOST_TITLES = 3


@functools.lru_cache(256)
def modules_in(text: str) -> Sequence[tuple[int, str]]:
    """Gives the names that the module may have, the likeliest first, and where each starts."""
    start = max(len(text) - _LONGEST, 0)
    start = max((end.end() for end in _PREFIX_END.finditer(text, start)), default=start)
    last = [(word.start(), word[0])] if (word := _LAST_WORD.search(text, start)) else []
    titles = [(title.start(), title[1]) for title in _TITLE.finditer(text, start)]
    titles = titles[::-1][:_MOST_TITLES]
    if listener := _LISTENER.search(text, start):
        return [*_spaced_path(text[: listener.end(1)], start), (listener.start(), listener[1])]
    if titles and text.startswith(": master process ", titles[0][0] + len(titles[0][1])):
        return titles[:1]  # its command line follows
    if word and word[0].startswith(("/", "./", "../")) and text[word.start() - 1 :][:1] != ")":
        return last
    path = _spaced_path(text, start)
    if word and ".so" in word[0]:
        return path + last
    # `ERROR: app` is more often a prefix and a name than a title of one word.
    if word and titles and text[titles[0][0] :].count(" ") == 1:
        return last + titles
    return path + titles + last


def _spaced_path(text: str, start: int) -> list[tuple[int, str]]:
    """The path that reaches to the end of the text, then its first word, which may be a command."""
    starts = [match.start() for match in _PATH_START.finditer(text, start)]
    path = text[starts[-1] :].rstrip() if starts else ""
    if not path or ": " in path or "] " in path:
        return []
    return [(starts[-1], name) for name in dict.fromkeys((path, path.split()[0]))]
