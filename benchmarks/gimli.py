"""The addr2line of gimli, which Debian ships only as the source of a library's example."""

import json
from pathlib import Path

from benchmarks.binaries import Binary
from benchmarks.errors import require
from benchmarks.llvm import address_lines
from benchmarks.processes import Cost, measure, output_of

_REGISTRY = Path("/usr/share/cargo/registry")
_MANIFEST = """
[package]
name = "gimli-addr2line"
version = "0.0.0"

[[bin]]
name = "gimli-addr2line"
path = {example}

[dependencies]
addr2line = "*"
clap = "3"
fallible-iterator = "*"
gimli = "*"
memmap2 = "*"
object = {{ version = "*", default-features = false }}
typed-arena = "*"

[workspace]
"""
_ONLY_DEBIANS_CRATES = f"""
[source.crates-io]
replace-with = "debian"

[source.debian]
directory = "{_REGISTRY}"
"""


def build(work: Path) -> Path:
    """Compiles the program on first use, without the network, and keeps it in `work`."""
    project = work / "gimli"
    program = project / "target/release/gimli-addr2line"
    if not program.exists():
        examples = sorted(_REGISTRY.glob("addr2line-*/examples/addr2line.rs"))
        require(examples, "gimli's addr2line needs librust-addr2line+default-dev")
        project.mkdir(exist_ok=True)
        manifest, config = project / "Cargo.toml", project / "config.toml"
        manifest.write_text(_MANIFEST.format(example=json.dumps(str(examples[-1]))))
        config.write_text(_ONLY_DEBIANS_CRATES)
        command = ["cargo", "build", "--release", "--offline", "--manifest-path", manifest]
        output_of(command, env={"CARGO_HOME": str(project)})
    return program


def time_addr2line(program: Path, binary: Binary, addresses: list[int]) -> Cost:
    """It does the job that llvm-symbolizer does: inlined calls, with demangled names."""
    command = [program, "--exe", binary.debug_file, "--functions", "--inlines", "--demangle"]
    command += [f"--sup={supplement}" for supplement in binary.supplements]
    cost, text = measure([*command, "--llvm"], address_lines(addresses))
    answers = text.split("\n\n")[:-1]
    require(len(answers) == len(addresses), "gimli's addr2line left addresses out")
    require(any("??" not in answer for answer in answers), "gimli's addr2line found no line")
    return cost
