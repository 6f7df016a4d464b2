"""Brings our variables and gdb's into forms that can be compared."""

import json
import re
from pathlib import Path

from tests.support.tools import run

SCRIPT = Path(__file__).with_name("gdb_scopes.py")
# gdb's words for a place, and ours. It does not say what the frame base is.
PLACES = [
    (r"optimized out", "optimized_out"),
    (r".*\[\d+-(byte|bit) piece.*", "pieces"),
    (r"a variable in \$(\S+)", "register {}"),
    (r"a variable at (?:frame base reg \$\S+ offset \S+\+|frame base offset )(\S+)", "frame {}"),
    (r"a (?:variable with )?complex DWARF expression[^:]*[:.] 0: DW_OP_fbreg (\S+)", "frame {}"),
    (r"a variable at offset (\S+) from base reg \$(\S+)", "memory {1} {0}"),
    (r"a complex DWARF expression: 0: DW_OP_breg\d+ (\S+) \[\$(\S+)\]", "memory {1} {0}"),
    (r"(?:in )?static storage at address (\S+)", "static {}"),
    (r"a thread-local variable.*", "thread_local"),
    (r"(a|the) constant.*|.*0: DW_OP_(lit\d+|const\w+ \S+) \d+: DW_OP_stack_value", "constant"),
    (r".*0: DW_OP_implicit_value.*", "constant"),
    (r".*DWARF expression.*", "computed"),
]


def ask_gdb(program, addresses):
    """For each address: each frame's (name, is parameter, type), and the innermost's places."""
    commands = ("set width 0", f"source {SCRIPT}", f"python report({list(addresses)})")
    output = run("gdb", "-nx", "-batch", *(f"-ex={command}" for command in commands), program)
    return [
        (
            [{(n, p, same_spelling(t)) for n, p, t in frame} for frame in answer["frames"]],
            _places(answer["scope"], address),
        )
        for address, answer in zip(addresses, json.loads(output.splitlines()[-1]), strict=True)
    ]


def same_spelling(text):
    return text.replace("(void)", "()").replace("variable length", "*").replace(" ", "")


def declared(frame):
    return {
        (v["name"], v["parameter"], same_spelling(v["type"]))
        for v in frame["variables"]
        if "name" in v
    }


def place(variable):
    """As `ask_gdb` gives it."""
    location = variable["location"]
    fields = {"register": ["register"], "memory": ["register", "offset"], "static": ["address"]}
    fields["frame"] = ["offset"]
    kind = location["kind"]
    return " ".join([kind, *(str(location[field]) for field in fields.get(kind, ()))])


def _places(scope, address):
    """By name, of the innermost variable that has it."""
    places = {}
    for entry in " ".join(scope.split()).split("Symbol ")[1:]:
        name, text = re.fullmatch(r"(.+?) is (.*?)[ ,]*(?:length \d+)?\.? ?", entry).groups()
        if text.startswith("multi-location"):
            text = re.sub(r"Base address 0x\w+", "", text)
            items = re.findall(r"Range (0x\w+)-(0x\w+): (.*?) *(?=Range |$)", text)
            spans = ((range(int(low, 16), int(high, 16)), t) for low, high, t in items)
            # gdb takes a length of -1, which gcc writes in split DWARF 4, for 4 GB.
            covering = (t for span, t in spans if address in span and len(span) < 1 << 31)
            text = next(covering, "optimized out")
        for pattern, ours in PLACES:
            if match := re.fullmatch(pattern, text):
                text = ours.format(*match.groups())
                break
        if places.get(name, "optimized_out") == "optimized_out":
            places[name] = text
    return places
