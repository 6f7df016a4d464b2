"""Fuzzes the parsers with atheris, the compiled ones under AddressSanitizer, and the routes with
schemathesis."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz import openapi, sanitized, targets

# For one input of a few kilobytes. Past any of these, it is a finding.
_CAPS = ["-timeout=10", "-rss_limit_mb=1024", "-malloc_limit_mb=512"]
_NAMES = [*targets.NAMES, "openapi"]


def _driver(name, work, *arguments, **options):
    command = [sys.executable, "-m", "tests.fuzz.driver", name, *_CAPS, *arguments]
    return subprocess.call(command, cwd=work / "tree", env=sanitized.environment(), **options)


def _fuzz(name, work, seconds):
    """Prints the target's row. Returns whether it ran to the end without a finding."""
    if name == "openapi":
        return openapi.run(seconds, work / "openapi.log")
    corpus = work / "corpus" / name  # kept, so that the next run goes on from here
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        for number, seed in enumerate(targets.load(name).seeds(Path(directory))):
            (corpus / f"seed-{number}").write_bytes(seed)
    log = work / f"{name}.log"
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={work}/{name}-"]
    with log.open("wb") as file:
        status = _driver(name, work, *flags, corpus, stdout=file, stderr=file)
    text = log.read_text(errors="replace")
    end = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", text, re.MULTILINE)
    if status == 0 and end:
        print(f"{name:14} {int(end[1]):>12,} inputs {int(end[2]):>7,} edges   clean", flush=True)
        return True
    saved = re.search(r"Test unit written to (\S+)", text)
    print(f"{name:14} FAILED: see {log}" + (f" and {saved[1]}" if saved else ""), flush=True)
    return False


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: all of {', '.join(_NAMES)}")
    parser.add_argument("--seconds", type=int, default=300, help="for each target (default: 300)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at once")
    parser.add_argument("--replay", type=Path, help="runs one target on this saved input")
    parser.add_argument("--work", type=Path, default=sanitized.ROOT / "build/fuzz")
    asked = parser.parse_args()
    if unknown := set(asked.targets) - set(_NAMES):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if asked.replay and (len(asked.targets) != 1 or asked.targets[0] not in targets.NAMES):
        parser.error("--replay needs the name of exactly one parser")
    work = asked.work.resolve()
    sanitized.build(work / "tree")
    if asked.replay:
        return _driver(asked.targets[0], work, asked.replay.resolve())
    with ThreadPoolExecutor(asked.jobs) as threads:
        names = asked.targets or _NAMES
        clean = list(threads.map(lambda name: _fuzz(name, work, asked.seconds), names))
    return int(not all(clean))


sys.exit(main())
