"""Runs each case on each program, and prints a Markdown table. `run` builds the programs and calls this.

A program takes a case, a folder and the case's arguments. Two cases fill the folder:

    seed STORED      that many sessions of ten exchanges
    import FILE      one session with that transcript

The others take COUNT and SIZE. They warm up once, do their work COUNT times, and print a line of JSON.

    turn             begin, store a question, build the request, store an answer and finish, over SIZE sessions
    crowd            one such turn for each of SIZE sessions, many at once
    resume           read a session's live messages, with none of them cached
    step             store a tool call and its result and build the request, at SIZE live messages
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from workload import write_transcript

HERE = Path(__file__).parent
OURS = ("sqlite", "files")
EVERYONE = (*OURS, "rig", "sdk", "langgraph", "openclaw")


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    unit: str
    count: int
    programs: tuple[str, ...]


CASES = [
    Case("turn", 1, "stored", 50, ("sqlite",)),
    Case("turn", 1000, "stored", 200, EVERYONE),
    Case("turn", 100_000, "stored", 200, ("sqlite",)),
    Case("crowd", 1000, "stored", 5, (*OURS, "rig")),
    Case("resume", 2, "MB", 30, OURS),
    Case("resume", 20, "MB", 30, EVERYONE),
    Case("step", 500, "live", 50, ("sqlite",)),
    Case("step", 5000, "live", 50, ("sqlite",)),
]


def command(program: str) -> list[str]:
    if program in OURS:
        return [os.environ["PEERS_TURNKEEP"], program]
    if program == "rig":
        return [os.environ["PEERS_RIG"]]
    if program == "openclaw":
        # It gets no network, and none of the caller's settings.
        node = [os.environ["PEERS_NODE"], "--no-warnings", str(HERE / "openclaw.mjs"), os.environ["PEERS_OPENCLAW"]]
        return ["unshare", "--map-root-user", "--net", "env", "-i", "PATH=/usr/bin:/bin", *node]
    return [os.environ["PEERS_PYTHON"], str(HERE / "python_peers.py"), program]


def run(*words: object) -> str:
    return subprocess.run([str(word) for word in words], check=True, stdout=subprocess.PIPE, text=True).stdout


def count_syncs(words: list[object], size: int, trace: Path) -> float:
    """Returns the syncs of one more turn. Two runs of different lengths cancel those of starting and ending."""
    totals = []
    for count in (10, 40):
        run("strace", "-f", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", trace, *words, count, size)
        totals.append(len(re.findall(r"sync\(", trace.read_text())))
    return (totals[1] - totals[0]) / 30


def measure(case: Case, program: str, scratch: Path) -> str:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        size = case.size
        if case.name == "resume":
            transcript, size = scratch / f"{case.size}.jsonl", 1
            if not transcript.exists():
                write_transcript(transcript, case.size * 1_000_000)
            run(*command(program), "import", folder, transcript)
        elif case.name != "step":
            run(*command(program), "seed", folder, size)
        run("sync", "-f", folder)
        words: list[object] = [*command(program), case.name, folder]
        result = json.loads(run(*words, case.count, size))
        counts_syncs = case.name == "turn" and shutil.which("strace")
        syncs = f"{count_syncs(words, size, scratch / 'trace'):.1f}" if counts_syncs else ""
    figures = f"{result['ms']:.3f} | {result['written'] / 1e3:.1f} | {syncs} | {result['peak'] / 1e6:.0f}"
    return f"| {case.name}, {case.size:,} {case.unit} | {program} | {figures} | {result['messages']} |"


def main(*filters: str) -> None:
    labels = {label for case in CASES for label in (case.name, f"{case.name}-{case.size}")}
    if unknown := set(filters) - labels - set(EVERYONE):
        sys.exit(f"{', '.join(unknown)}: choose from {', '.join([*EVERYONE, *sorted(labels)])}")
    programs, cases = set(filters) - labels or set(EVERYONE), set(filters) & labels or labels
    print("| Case | Program | ms | KB written | Syncs | Peak MB | Messages |\n| --- | --- |" + " ---: |" * 5)
    # Not the system's folder for temporary files, which may be in memory.
    with tempfile.TemporaryDirectory(dir=os.environ["PEERS_CACHE"]) as scratch:
        for case in CASES:
            for program in case.programs:
                if program in programs and cases & {case.name, f"{case.name}-{case.size}"}:
                    print(measure(case, program, Path(scratch)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
