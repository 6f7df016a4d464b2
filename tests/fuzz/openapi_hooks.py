"""Loaded by schemathesis. Puts real values among those it makes up, which would find no build."""

import json
import os
import re
import zlib
from pathlib import Path

import schemathesis

_REAL = json.loads(os.environ["REAL_VALUES"])


def _is_chosen(value):
    """Two in three, and always the same, so that a finding can be replayed."""
    return zlib.crc32(ascii(value).encode()) % 3 > 0


def _make_real(node):
    if isinstance(node, dict):
        if isinstance(node.get("build_id"), str) and _is_chosen(node):
            node["build_id"] = _REAL["id"]
        for key in ("addresses", "address"):
            if isinstance(node.get(key), list) and node[key] and _is_chosen(node):
                node[key] = [*node[key], _REAL["address"]]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _make_real(child)


@schemathesis.hook
def before_call(context, case, kwargs):
    path = case.path_parameters or {}
    if case.method == "DELETE":  # the other routes still need the build
        if str(path.get("id")).lower() == _REAL["id"]:
            path["id"] = "00"
        return
    # Only a valid value is replaced, so a request that should be refused stays one.
    if re.fullmatch("([0-9a-fA-F]{2}){1,128}", str(path.get("id"))) and _is_chosen(path):
        path["id"] = _REAL["id"]
    if path.get("name") and "/section/" in case.path and _is_chosen(path["name"]):
        path["name"] = ".text"
    if path.get("path") and _is_chosen(path["path"]):
        path["path"] = _REAL["source"].lstrip("/")
    if case.method == "PUT" and _is_chosen(path):
        case.body, case.media_type = Path(_REAL["program"]).read_bytes(), "application/octet-stream"
    _make_real(case.body)
    _make_real(case.query)
