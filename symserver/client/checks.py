"""Asks a server to check builds, in as many requests as its limits call for."""

import msgspec
from msgspec.structs import replace

from indexer.base.text import path_text
from indexer.tables.probes.model import BiasSearch, BuildFindings, Probe
from symserver.client.http import Server
from symserver.wire.crashes.probes import (
    LONGEST_SYMBOL,
    MOST_BUILDS,
    MOST_PAIRS,
    MOST_PROBES,
    BiasRequest,
    BiasResponse,
    CheckRequest,
    CheckResponse,
)
from symserver.wire.errors import ServerError
from symserver.wire.provider import decode_answer

_TOO_OLD = "the server is of a release that cannot check builds"


def check_builds(server: Server, request: CheckRequest) -> list[BuildFindings]:
    found = [BuildFindings([]) for _ in request.build_ids]
    for first_probe in range(0, len(request.probes), MOST_PROBES):
        part = _with_probes(request, range(first_probe, first_probe + MOST_PROBES))
        step = min(MOST_BUILDS, MOST_PAIRS // len(part.probes))
        for first in range(0, len(found), step):
            answers = _post(server, replace(part, build_ids=part.build_ids[first : first + step]))
            if answers is None:
                return request.unchecked(_TOO_OLD)
            for n, answer in enumerate(answers, first):
                found[n] = BuildFindings(
                    found[n].findings + answer.findings,
                    found[n].hint or answer.hint,
                    answer.module_sections,
                )
    return found


def find_biases(server: Server, request: BiasRequest) -> list[BiasSearch]:
    body = server.post_if_known("/builds/biases", msgspec.json.encode(request))
    if body is None:
        return request.unsearched(_TOO_OLD)
    builds = decode_answer(body, BiasResponse).builds
    if len(builds) != len(request.build_ids):
        raise ServerError(f"{server.url} did not answer for each build")
    return builds


def _post(server: Server, request: CheckRequest) -> list[BuildFindings] | None:
    body = server.post_if_known("/builds/check", msgspec.json.encode(request))
    if body is None:
        return None
    builds = decode_answer(body, CheckResponse).builds
    if [len(each.findings) for each in builds] != [len(request.probes)] * len(request.build_ids):
        raise ServerError(f"{server.url} did not answer for each build and each probe")
    return builds


def _with_probes(request: CheckRequest, kept: range) -> CheckRequest:
    probes = list(map(_sendable, request.probes[kept.start : kept.stop]))
    parts = (tuple(n - kept.start for n in report if n in kept) for report in request.reports)
    reports = list(dict.fromkeys(filter(None, parts)))
    if request.reports and not 0 < sum(map(len, reports)) <= MOST_PAIRS:
        reports = [(n,) for n in range(len(probes))]  # which spares no check that could matter
    return CheckRequest(request.build_ids, probes, reports)


def _sendable(probe: Probe) -> Probe:
    """Text from a log may be of any length, and may hold bytes that JSON cannot carry."""
    if probe.stated_name is not None:
        name, offset = probe.stated_name
        probe = replace(probe, stated_name=(path_text(name[-LONGEST_SYMBOL:]), offset))
    if probe.symbol is None:
        return probe
    if len(probe.symbol) > LONGEST_SYMBOL:
        return Probe(0, "runtime")  # about which no build says anything
    return replace(probe, symbol=path_text(probe.symbol))
