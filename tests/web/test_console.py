"""No name can steer a terminal or forge a line of the log."""

import json
import sys

from tests.support.tools import run

NAME = "a\x1b[2J\x7f\x9b\u202e\nINFO forged é"


def test_json_and_tracebacks_are_escaped():
    script = f"""
import logging, sys
from symserver.cli.console import say_json
from symserver.cli.logs import start_logging
say_json({NAME!a})
sys.stderr = sys.stdout
start_logging(logging.INFO)
logging.error("%s", {NAME!a}, exc_info=ValueError({NAME!a}))
"""
    as_json, entry, *rest = run(sys.executable, "-c", script).splitlines()
    assert json.loads(as_json) == NAME
    assert all(line.isprintable() for line in (as_json, entry, *rest))
    assert rest and all(line.startswith(" ") for line in rest)
