"""The OpenAI Agents SDK's and LangGraph's sides of the comparison, each on its SQLite storage.

python_peers.py sdk|langgraph CASE FOLDER ARGUMENT...

The two are imported by name, so that this file can be type-checked where they are not installed.
"""

import asyncio
import json
import os
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

Json = dict[str, Any]

QUESTION = "Which train gets me to Bergen before noon?"
ANSWER = "Take the early one from platform four, and change at Voss. " * 4
EXCHANGES = 10


def contexts(transcript: Path) -> Iterator[dict[str, Json]]:
    """The live messages by id, before each compaction and at the end."""
    live: dict[str, Json] = {}
    for entry in map(json.loads, transcript.read_bytes().splitlines()[1:]):
        if entry["type"] == "compaction":
            yield live
            summary = {"role": "user", "content": [{"type": "text", "text": entry["summary"]}]}
            kept = list(live.items())[list(live).index(entry["firstKeptEntryId"]):]
            live = {entry["id"]: summary, **dict(kept)}
        else:
            live[entry["id"]] = entry["message"]
    yield live


class Sdk:
    """It has no summary that keeps the originals, so a resume reads as many of the newest items as are live."""

    def __init__(self, folder: Path) -> None:
        self.open: Callable[[int | str], Any] = lambda user: import_module("agents").SQLiteSession(str(user), folder / "sessions.db")
        self.wait = asyncio.new_event_loop().run_until_complete
        self.live_file = folder / "live"
        self.live = int(self.live_file.read_text()) if self.live_file.exists() else None
        # While one connection stays open, closing another costs no checkpoint.
        self.idle = self.open("idle")
        self.wait(self.idle.get_items())

    def add(self, user: int, items: list[Json]) -> None:
        session = self.open(user)
        self.wait(session.add_items(items))
        session.close()

    def load(self, transcript: Path) -> None:
        stored: set[str] = set()
        for live in contexts(transcript):
            self.add(0, [{"role": m["role"], "content": m["content"]} for key, m in live.items() if key not in stored])
            stored.update(live)
            self.live_file.write_text(str(len(live)))

    def seed(self, user: int) -> None:
        self.add(user, [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}] * EXCHANGES)

    def resume(self) -> int:
        session = self.open(0)
        items = self.wait(session.get_items(self.live))
        session.close()
        return len(items)

    def turn(self, user: int) -> int:
        session = self.open(user)
        self.wait(session.add_items([{"role": "user", "content": QUESTION}]))
        items = self.wait(session.get_items(self.live))
        self.wait(session.add_items([{"role": "assistant", "content": ANSWER}]))
        session.close()
        return len(items)


class LangGraph:
    """A graph of one node, whose checkpoints are stored before each next step."""

    def __init__(self, folder: Path) -> None:
        graphs, self.kinds = import_module("langgraph.graph"), import_module("langchain_core.messages")
        saver = import_module("langgraph.checkpoint.sqlite").SqliteSaver
        self.saver = saver(sqlite3.connect(folder / "sessions.db", check_same_thread=False))
        builder = graphs.StateGraph(graphs.MessagesState)
        builder.add_node("model", lambda _: {"messages": [self.kinds.AIMessage(ANSWER)]})
        builder.add_edge(graphs.START, "model")
        self.graph = builder.compile(checkpointer=self.saver)

    @staticmethod
    def thread(user: int) -> Json:
        return {"configurable": {"thread_id": str(user)}}

    def convert(self, message: Json) -> Any:
        texts = [block for block in message["content"] if "text" in block]
        if message["role"] == "toolResult":
            return self.kinds.ToolMessage(texts, tool_call_id=message["toolCallId"])
        if message["role"] == "user":
            return self.kinds.HumanMessage(texts)
        calls = [{"id": b["id"], "name": b["name"], "args": b["arguments"]} for b in message["content"] if "id" in b]
        return self.kinds.AIMessage(texts, tool_calls=calls)

    def load(self, transcript: Path) -> None:
        clear = self.kinds.RemoveMessage(import_module("langgraph.graph.message").REMOVE_ALL_MESSAGES)
        for live in contexts(transcript):
            self.graph.update_state(self.thread(0), {"messages": [clear, *map(self.convert, live.values())]}, "model")

    def seed(self, user: int) -> None:
        self.graph.update_state(self.thread(user), {"messages": [("user", QUESTION), ("ai", ANSWER)] * EXCHANGES}, "model")

    def resume(self) -> int:
        return len(self.saver.get_tuple(self.thread(0)).checkpoint["channel_values"]["messages"])

    def turn(self, user: int) -> int:
        state = self.graph.invoke({"messages": [("user", QUESTION)]}, self.thread(user), durability="sync")
        return len(state["messages"]) - 1


def counter(file: str, label: str) -> int:
    return int(Path("/proc/self", file).read_text().split(label)[1].split()[0])


def measure(count: int, work: Callable[[int], int]) -> None:
    messages, times, before = work(0), [], counter("io", "wchar:")
    for number in range(1, count + 1):
        started = time.perf_counter()
        messages = work(number)
        times.append(time.perf_counter() - started)
    written, peak = (counter("io", "wchar:") - before) / count, counter("status", "VmHWM:") * 1024
    print(json.dumps({"ms": statistics.median(times) * 1e3, "written": written, "peak": peak, "messages": messages}))


def main(name: str, case: str, folder: str, *arguments: str) -> None:
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
    peer = Sdk(Path(folder)) if name == "sdk" else LangGraph(Path(folder))
    if case == "import":
        peer.load(Path(arguments[0]))
    elif case == "seed":
        for user in range(int(arguments[0])):
            peer.seed(user)
    elif case == "resume":
        measure(int(arguments[0]), lambda _: peer.resume())
    else:
        measure(int(arguments[0]), lambda number: peer.turn(number * 7919 % int(arguments[1])))


if __name__ == "__main__":
    main(*sys.argv[1:])
