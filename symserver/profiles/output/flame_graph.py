"""Writes a flame graph as one SVG file. Its script only adds zoom and search to the picture."""

import html
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import accumulate
from typing import NamedTuple

from indexer.base.text import printable
from symserver.profiles.model import ChoiceError
from symserver.profiles.output.named_stacks import NamedStacks, Role

_ROW, _TOP, _BOTTOM = 18, 66, 48
_SMALLEST_SHARE = 1 / 20_000  # narrower frames are left out, or a browser would crawl
_LABELLED_SHARE = 0.02
_NOT_XML = re.compile("[\ufffe\uffff]")
# Each role has a hue, a range by which names vary that hue, a saturation and a lightness.
_COLOURS: dict[Role, tuple[int, int, int, int]] = {
    "user": (12, 26, 90, 68),
    "inlined": (42, 12, 88, 70),
    "kernel": (198, 20, 65, 72),
    "jit": (105, 35, 48, 68),
    "unresolved": (0, 1, 0, 78),
    "command": (255, 10, 35, 84),
}
STYLE = """
:root { scroll-padding: 66px 0 48px }
body, body > svg { display: block; margin: 0 }
text { font: 12px system-ui, sans-serif; fill: #1b1b1b; white-space: pre }
#title { font-size: 16px; font-weight: 600 }
#frames > svg { cursor: pointer }
#frames rect { stroke: #fff; stroke-width: .5 }
#frames > svg:hover rect { stroke: #000; stroke-width: 2 }
#frames .outlined:where(:not(.narrow)) rect { stroke: #000; stroke-width: 2; stroke-dasharray: 4 3 }
#frames .match rect { fill: #e879f9 }
#frames .match[data-shares] rect { stroke: #000; stroke-width: 4; stroke-dasharray: none }
#frames .caller { opacity: .55 }
#frames .narrow text, .hidden { display: none }
#reset { cursor: pointer; fill: #0b57d0 }
input { box-sizing: border-box; width: 100%; font: 12px system-ui, sans-serif; padding: 3px }
#frames .current rect { stroke: #000; stroke-width: 4; stroke-dasharray: none }
@media (prefers-color-scheme: dark) {
  :root { color-scheme: dark }
  .paper { fill: #171b21 }
  text { fill: #e3e7ed }
  #frames text { fill: #111 }
  #frames rect { stroke: #171b21 }
  #reset { fill: #8ab4f8 }
  input { background: #0f1217; border: 1px solid #5a6472 }
}
"""


class Box(NamedTuple):
    depth: int
    start: int
    weight: int
    label: str
    first: int  # the box holds the sorted stacks from this index up to `end`
    end: int


class Paint(NamedTuple):
    meaning: str
    colour: str
    is_outlined: bool = False


# Gives a box's figures as text, its paint, and its two shares if the graph compares two profiles.
Describe = Callable[[Box], tuple[str, Paint, str]]


def script() -> str:
    return files(__package__).joinpath("flame_graph.js").read_text("utf-8")


def write_flame_graph(stacks: NamedStacks, title: str, summary: list[str]) -> str:
    if any(weight < 0 for weight in stacks.weights.values()):
        raise ChoiceError("a flame graph cannot show this profile's negative values")
    total, ordered = stacks.weights.total(), sorted(stacks.weights)
    positions = [0, *accumulate(map(stacks.weights.__getitem__, ordered))]

    def describe(box: Box) -> tuple[str, Paint, str]:
        is_root = box.depth <= stacks.has_commands
        role = "command" if is_root else stacks.roles.get(box.label, "unresolved")
        details = f"{box.weight:,} {stacks.unit}, {box.weight / total:.2%}"
        return details, _paint(role, box.label), ""

    present = set(stacks.roles.values())
    legend = [_paint(role, role) for role in _COLOURS if role in present]
    subtitle = f"{total:,} {stacks.unit}; {summary[0]}"
    return draw_graph(find_boxes(ordered, positions), describe, legend, title, subtitle, summary)


def draw_graph(
    boxes: list[Box],
    describe: Describe,
    legend: Iterable[Paint],
    title: str,
    subtitle: str,
    summary: list[str],
) -> str:
    rows = boxes[-1].depth + 1 if boxes else 0
    height = _TOP + rows * _ROW + _BOTTOM
    parts = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">',
        f"<title>{_text(title)}</title>",
        "<desc>" + "\n".join(map(_text, summary)) + "</desc>",
        f"<style>{STYLE}</style>",
        '<rect class="paper" width="100%" height="100%" fill="#fff"/>',
        f'<svg id="frames" x="1%" y="{_TOP}" width="98%" height="{rows * _ROW}">',
        *(_frame(box, describe, boxes[0].weight, rows) for box in boxes),
        "</svg>",
        f'<g id="head"><rect class="paper" width="100%" height="{_TOP - 8}" fill="#fff"/>',
        f'<text id="title" x="1%" y="24">{_text(title)}</text>',
        f'<text x="1%" y="46">{_text(subtitle)}</text>',
        '<text id="reset" class="hidden" x="73%" y="24" text-anchor="end">Reset zoom</text>',
        '<foreignObject id="controls" class="hidden" x="74%" y="7" width="25%" height="28">'
        '<input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search"'
        ' aria-label="Search" placeholder="Search: text or /regex/"/></foreignObject>',
        '<text id="matched" x="99%" y="50" text-anchor="end"/>',
        "</g>",
        f'<g id="foot"><rect class="paper" y="{height - _BOTTOM}" width="100%"'
        f' height="{_BOTTOM}" fill="#fff"/>',
        f'<text id="details" x="1%" y="{height - 30}"/>',
        *_legend(legend, height - 20),
        "</g>",
        f"<script><![CDATA[{script()}]]></script>",
        "</svg>\n",
    ]
    return "\n".join(parts)


def find_boxes(stacks: Sequence[tuple[str, ...]], positions: Sequence[int]) -> list[Box]:
    """Returns the root and then each row. `positions` has each stack's start, and then the total.

    The stacks must be sorted. That makes neighbours of those that share a frame, so one pass finds
    every box.
    """
    boxes = []
    least = positions[-1] * _SMALLEST_SHARE
    unfinished: list[tuple[str, int]] = []
    for index, labels in enumerate((*(("all", *labels) for labels in stacks), ())):
        shared, most = 0, min(len(labels), len(unfinished))
        while shared < most and unfinished[shared][0] == labels[shared]:
            shared += 1
        while len(unfinished) > shared:
            label, first = unfinished.pop()
            weight = positions[index] - positions[first]
            if weight and weight >= least:
                boxes.append(Box(len(unfinished), positions[first], weight, label, first, index))
        unfinished += [(label, index) for label in labels[shared:]]
    return sorted(boxes)


def _frame(box: Box, describe: Describe, total: int, rows: int) -> str:
    """A nested svg element clips its text, so the whole name can be written at any width."""
    details, paint, shares = describe(box)
    share, label = box.weight / total, _text(box.label)
    classes = ["narrow"] * (share < _LABELLED_SHARE) + ["outlined"] * paint.is_outlined
    more = f' class="{" ".join(classes)}"' if classes else ""
    more += f' data-shares="{shares}"' if shares else ""
    return (
        f'<svg x="{100 * box.start / total:.4f}%" y="{(rows - 1 - box.depth) * _ROW}"'
        f' width="{100 * share:.4f}%" height="{_ROW}" data-span="{box.start} {box.weight}"{more}>'
        f"<title>{label} ({_text(details)})</title>"
        f'<rect width="100%" height="{_ROW - 1}" fill="{paint.colour}"/>'
        f'<text x="3" y="13">{label}</text></svg>'
    )


def _legend(paints: Iterable[Paint], y: int) -> Iterator[str]:
    x = 0
    for meaning, colour, is_outlined in paints:
        outline = ' stroke="#000" stroke-width="1.5" stroke-dasharray="4 3"' * is_outlined
        yield (
            f'<svg x="1%" y="{y}" overflow="visible">'
            f'<rect x="{x}" width="12" height="12" fill="{colour}"{outline}/>'
            f'<text x="{x + 16}" y="10">{meaning}</text></svg>'
        )
        x += max(90, 30 + 7 * len(meaning))


def _paint(role: Role, label: str) -> Paint:
    hue, spread, saturation, lightness = _COLOURS[role]
    hue += zlib.crc32(label.encode()) % spread
    return Paint(role, f"hsl({hue},{saturation}%,{lightness}%)")


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", html.escape(printable(text), quote=False))
