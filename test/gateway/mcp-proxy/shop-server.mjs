// A server whose faults a test can ask for. Its first argument is a file, which holds every line that it was sent.
import { appendFileSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const log = process.argv[2];
const NAMES = ["echo", "slow", "status", "query", "order"];
const tools = NAMES.map((name) => ({ name, inputSchema: {}, annotations: { readOnlyHint: name !== "order" } }));
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const isOrdered = (key) => readFileSync(log, "utf8").split("\n").includes(`ordered ${key}`);
const tasks = new Map();

/** Works for two polls. `given.task` says how it ends, and `given.old` that it speaks revision 2025-11-25. */
function taskAfterPoll(taskId) {
  const { given, result } = tasks.get(taskId);
  const status = tasks.get(taskId).polls++ < 2 ? "working" : given.task;
  const ending = { completed: { result }, failed: { error: { code: -32603, message: "no" } } }[status];
  return { taskId, status, pollIntervalMs: 50, ...(!given.old && ending) };
}

for await (const line of createInterface({ input: process.stdin })) {
  appendFileSync(log, `${line}\n`);
  const { id, method, params = {} } = JSON.parse(line);
  const { name, arguments: given = {}, _meta } = params;
  const answer = (value) => send({ id, result: { content: [{ type: "text", text: JSON.stringify(value) }] } });
  if (method === "initialize") send({ id, result: { protocolVersion: params.protocolVersion, capabilities: {} } });
  if (method === "tools/list") {
    const from = Number(params.cursor ?? 0);
    send({ id, result: { tools: tools.slice(from, from + 2), nextCursor: from < 4 ? String(from + 2) : undefined } });
  }
  if (method === "tasks/get") send({ id, result: taskAfterPoll(params.taskId) });
  if (method === "tasks/result") send({ id, result: tasks.get(params.taskId).result });
  if (given.task) {
    tasks.set(given.key, {
      given,
      polls: 0,
      result: { content: [], structuredContent: { number: `no-${given.key}` } },
    });
    const task = { taskId: given.key, status: "working", pollIntervalMs: given.pauseMs ?? 50 };
    send({ id, result: given.old ? { task } : { resultType: "task", ...task } });
    continue;
  }
  if (method !== "tools/call" || name === "slow") continue;
  if (_meta?.progressToken) {
    for (const progress of [1, 2, 3])
      send({ method: "notifications/progress", params: { progressToken: _meta.progressToken, progress } });
    send({ id, method: "roots/list" });
  }
  if (name === "order" && !given.drops) appendFileSync(log, `ordered ${given.key}\n`);
  if (name === "note") {
    const write = () => appendFileSync(given.path, "noted\n");
    if (given.lateMs) setTimeout(() => answer(write() ?? {}), given.lateMs);
    else if (!given.drops) write();
  }
  if (given.dies) process.exit(1);
  if (given.hangs) continue;
  if (given.fails) send({ id, error: { code: -32001, message: given.fails } });
  else if (name === "echo")
    console.log(`{"jsonrpc":"2.0", "id":${/"id":([^,]+)/.exec(line)[1]},"result":{"got":${line}}}`);
  else if (name === "status") answer({ found: isOrdered(given.key), number: `no-${given.key}` });
  else answer({ number: `no-${given.key}` });
}
