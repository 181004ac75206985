"""A seeded transcript of a coding session, with about the same live context at any size."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

COMPACT_EVERY = 500_000
KEPT_TURNS = 4
WORDS = ["the", "parser", "returns", "early", "when", "a", "field", "is", "missing", "so", "check", "naïve", "→"]
STATEMENTS = ['\tlet {} = read("{}")?;', "\tif {}.is_empty() {{ return {}; }}", "// {} {}", "src/{}.rs:7: {}"]


def prose(rng: random.Random, median_words: float) -> Json:
    count = 1 + int(median_words * rng.lognormvariate(0, 1))
    return {"type": "text", "text": " ".join(rng.choices(WORDS, k=count))}


def code(rng: random.Random, median_lines: float) -> str:
    count = min(1500, 1 + int(median_lines * rng.lognormvariate(0, 1.2)))
    return "\n".join(rng.choice(STATEMENTS).format(*rng.choices(WORDS[:11], k=2)) for _ in range(count))


def turn(rng: random.Random) -> Iterator[Json]:
    """A question, some tool calls with their results, and an answer."""
    usage = {"input": 900, "output": 200, "cacheRead": 50_000, "cacheWrite": 0, "totalTokens": 51_100}
    reply = {"role": "assistant", "api": "anthropic-messages", "provider": "anthropic",
             "model": "claude-opus-4-5", "usage": usage}
    yield {"role": "user", "content": [prose(rng, 15)]}
    for _ in range(rng.randrange(10)):
        call = f"toolu_{rng.getrandbits(96):024x}"
        block = {"type": "toolCall", "id": call, "name": "exec", "arguments": {"command": code(rng, 10)}}
        yield {**reply, "content": [prose(rng, 20), block], "stopReason": "toolUse"}
        result = [{"type": "text", "text": code(rng, 35)}]
        yield {"role": "toolResult", "toolCallId": call, "toolName": "exec", "content": result, "isError": False}
    yield {**reply, "content": [prose(rng, 50)], "stopReason": "stop"}


def write_transcript(path: Path, size: int) -> None:
    rng, lines, turn_starts, written = random.Random(1), list[str](), list[str](), 0

    def add(kind: str, fields: Json) -> None:
        nonlocal written
        number = len(lines)
        links = {"id": f"{number:08x}", "parentId": f"{number - 1:08x}" if number > 1 else None} if lines else {}
        entry = {"type": kind, **links, "timestamp": "2026-06-15T12:00:00.000Z", **fields}
        lines.append(json.dumps(entry, ensure_ascii=False, separators=(",", ":")) + "\n")
        written += len(lines[-1].encode())

    add("session", {"version": 3, "id": "long", "cwd": "/project"})
    for due in range(COMPACT_EVERY, size + 1, COMPACT_EVERY):
        if turn_starts:
            summary = " ".join(rng.choices(WORDS, k=800))
            add("compaction", {"summary": summary, "firstKeptEntryId": turn_starts[-KEPT_TURNS], "tokensBefore": 120_000})
        while written < due:
            turn_starts.append(f"{len(lines):08x}")
            for message in turn(rng):
                add("message", {"message": {**message, "timestamp": 1_781_524_800_000}})
    path.write_text("".join(lines), encoding="utf-8")
