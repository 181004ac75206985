// OpenClaw's side of the comparison, through its plugin SDK. No gateway is started.
//
//   node openclaw.mjs PACKAGE CASE FOLDER ARGUMENT...
//
// It does not sync a turn, and it neither repairs nor prunes here.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import fs from "node:fs";

const [installed, name, home, ...rest] = process.argv.slice(2);
Object.assign(process.env, { HOME: home, OPENCLAW_STATE_DIR: `${home}/state`, DO_NOT_TRACK: "1", OPENCLAW_NO_AUTO_UPDATE: "1" });
const sessions = `${home}/state/agents/main/sessions`;
const storePath = `${sessions}/sessions.json`;
const keyOf = (user) => `agent:main:direct:${user}`;

const said = (role, text) => ({ role, content: [{ type: "text", text }], timestamp: Date.now() });
const question = () => said("user", "Which train gets me to Bergen before noon?");
const answer = () => ({
  ...said("assistant", "Take the early one from platform four, and change at Voss. ".repeat(4)),
  api: "anthropic-messages",
  provider: "anthropic",
  model: "claude-opus-4-5",
  stopReason: "stop",
  usage: { input: 900, output: 60, cacheRead: 0, cacheWrite: 0, totalTokens: 960 },
});

function shortTranscript() {
  const timestamp = new Date().toISOString();
  const entries = [{ type: "session", version: 3, id: randomUUID(), timestamp, cwd: "/project" }];
  for (let number = 1; number <= 20; number++) {
    const parentId = number > 1 ? `m${number - 1}` : null;
    entries.push({ type: "message", id: `m${number}`, parentId, timestamp, message: number % 2 ? question() : answer() });
  }
  return entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
}

// Writes the old layout, and has OpenClaw's own doctor move it into SQLite.
function store(transcripts) {
  fs.mkdirSync(sessions, { recursive: true });
  const rows = transcripts.map((text, user) => {
    const sessionId = JSON.parse(text.split("\n", 1)[0]).id;
    fs.writeFileSync(`${sessions}/${sessionId}.jsonl`, text);
    return [keyOf(user), { sessionId, updatedAt: Date.now() }];
  });
  fs.writeFileSync(storePath, JSON.stringify(Object.fromEntries(rows)));
  const doctor = [`${installed}/openclaw.mjs`, "doctor", "--session-sqlite", "import", "--json"];
  execFileSync(process.execPath, doctor, { cwd: home, stdio: ["ignore", "ignore", "inherit"] });
}

async function measure(count, stored) {
  const { SessionManager } = await import(`${installed}/dist/plugin-sdk/agent-sessions.js`);
  const { getSessionEntry, patchSessionEntry } = await import(`${installed}/dist/plugin-sdk/session-store-runtime.js`);
  async function work(number) {
    const scope = { agentId: "main", storePath, sessionKey: keyOf((number * 7919) % stored) };
    const { sessionId } = getSessionEntry(scope);
    const manager = SessionManager.openBounded({ ...scope, sessionId }, { maxBytes: 1_600_000, maxEvents: 10_000 });
    if (name === "turn") manager.appendMessage(question());
    const { messages } = manager.buildSessionContext();
    if (name === "turn") {
      manager.appendMessage(answer());
      await patchSessionEntry({ ...scope, update: () => ({ totalTokens: number, updatedAt: Date.now() }) });
    }
    return messages.length;
  }
  const counter = (file, label) => parseInt(fs.readFileSync(`/proc/self/${file}`, "utf8").split(label)[1]);

  let messages = await work(0);
  const [times, before] = [[], counter("io", "wchar:")];
  for (let number = 1; number <= count; number++) {
    const started = performance.now();
    messages = await work(number);
    times.push(performance.now() - started);
  }
  const ms = times.sort((a, b) => a - b)[count >> 1];
  const [written, peak] = [(counter("io", "wchar:") - before) / count, counter("status", "VmHWM:") * 1024];
  fs.writeSync(1, JSON.stringify({ ms, written, peak, messages }));
}

if (name === "import") store([fs.readFileSync(rest[0], "utf8")]);
else if (name === "seed") store(Array.from({ length: Number(rest[0]) }, shortTranscript));
else await measure(Number(rest[0]), Number(rest[1]));
// Its worker threads would keep the process alive.
process.exit(0);
