import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import pg from "pg";
import { expect, onTestFinished } from "vitest";
import { parse, stringify } from "yaml";
import { pendingApproval, signApproval } from "../../../authority/approvals.ts";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { createLogger } from "../../../base/log.ts";
import { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import { Resources } from "../../../capture/registry.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { startSqlGateway } from "../../../gateway/sql/server.ts";
import { PolicySource } from "../../../policy/source.ts";
import { Controller } from "../../../recovery/machines/controller.ts";
import { PRESETS, Registry } from "../../../recovery/machines/registry.ts";
import { scratchFolder } from "../../support/folder.ts";
import { startGateway } from "../../support/gateway.ts";

export const log = createLogger(process.env.GATEWAY_LOG ? "info" : "silent");
const portOf = (server) => (server.address() as AddressInfo).port;

/** Stands between Belay and Postgres. `before` swallows a COMMIT and leaves the server waiting; `after`, its answer. */
export async function startRelay(target: string) {
  const url = new URL(target);
  const port = Number(url.port);
  let fault: "before" | "after" | undefined;
  let onCut: (() => void) | undefined;
  let bytes = 0;
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: "127.0.0.1", noDelay: true });
    let cut: typeof fault;
    let hasWritten = false;
    near.on("data", (chunk) => {
      const committing = fault === "before" ? /commit\0/i : /"record":/;
      hasWritten ||= chunk.includes("insert into payment");
      if (fault && hasWritten && committing.test(chunk.toString("latin1"))) [cut, fault] = [fault, undefined];
      bytes += chunk.length;
      if (cut === "before") onCut?.();
      return cut === "before" ? near.destroy() : far.write(chunk);
    });
    far.on("data", (chunk) => (cut && chunk.includes("Z\0\0\0\x05I") ? near.destroy() : near.write(chunk)));
    near.on("error", () => {}).on("close", () => cut === "before" || far.destroy());
    far.on("error", () => {}).on("close", () => near.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  url.port = String(portOf(server));
  return {
    url: url.href,
    cut: (when: typeof fault, then?: () => void) => void ([fault, onCut] = [when, then]),
    bytesSent: () => bytes,
    close: () => void server.close(),
  };
}

/** A loopback service. Each path has a list of answers, of which the last is repeated: an outcome, a status or a function. */
export async function startWebhook(answers = {}) {
  const calls: Record<string, unknown>[] = [];
  async function serve(request, response) {
    const path = request.url.slice(1);
    const body = (await json(request)) as object;
    calls.push({ path, ...body });
    const list = answers[path] ?? [200];
    const next = list.length > 1 ? list.shift() : list[0];
    const answer = typeof next === "function" ? await next(body, response) : next;
    if (typeof answer === "number") response.writeHead(answer).end();
    else if (answer) response.end(JSON.stringify({ outcome: answer }));
  }
  const server = createHttpServer((request, response) => void serve(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = (path) => `http://127.0.0.1:${portOf(server)}/${path}`;
  return {
    url,
    handler: (kind) => ({ kind, webhook: url(kind) }),
    calls: (path) => calls.filter((call) => call.path === path),
  };
}

/** A shipped machine with no patience, for this tool. */
export function preset(name, tool = "sql.commit") {
  const machine = parse(readFileSync(join(PRESETS, name, "RECOVERY.yaml"), "utf8").replace(/patience: \w+/, ""));
  machine.applies_to.tools = [tool];
  return machine;
}

export function registryFile(machine, names = {}) {
  const folder = scratchFolder();
  if (machine) writeFileSync(join(folder, "RECOVERY.yaml"), stringify(machine));
  writeFileSync(join(folder, "machines.json"), JSON.stringify({ machines: machine ? ["."] : [], ...names }));
  return join(folder, "machines.json");
}

export const messageOf = (work) =>
  work.then(
    () => "it went through",
    (error) => String(error.message),
  );

/** A gateway that reaches Postgres through the relay. No controller runs unless a test advances one. */
export async function startBank() {
  const cleanup = new Cleanup();
  const base = await startGateway("create table payment (id serial primary key, payee text)");
  cleanup.defer(() => base[Symbol.asyncDispose]());
  const { ledger, settings, direct, owner } = base;
  const relay = cleanup.closing(await startRelay(owner.url));
  const database = cleanup.closing(await ProtectedDatabase.open({ backendUrl: relay.url }));
  const policy = cleanup.closing(new PolicySource(settings, log));
  const registered = database.registerGateway();
  const gateway = cleanup.closing(
    await startSqlGateway({
      settings,
      databases: [database],
      prepare: () => registered,
      resource: database,
      ledger,
      policy,
      log,
      onAction() {},
    }),
  );
  const signer = createKey(join(settings.home, "key"));
  await enrol(ledger, signer, signer.publicKey, "ann");

  async function agent({ parent = undefined as string | undefined, own = false } = {}) {
    const { run, password } = own
      ? { run: await ledger.defaultRun(), password: new URL(owner.url).password }
      : await ledger.startRun({ parent });
    async function open() {
      const login = { user: own ? owner.name : run.id, password, database: direct.name };
      const client = new pg.Client({ host: "127.0.0.1", port: gateway.port, ...login }).on("error", () => {});
      await client.connect();
      return client;
    }
    async function query(sql, values?) {
      const client = await open();
      return client.query(sql, values).finally(() => client.end());
    }
    const pay = () => query(`insert into payment (payee) values ('${run.id}')`);
    return {
      run: run.id,
      open,
      query,
      pay,
      write: () => messageOf(query("insert into payment (payee) values ('someone else')")),
      payments: async () => (await direct.query("select from payment where payee = $1", [run.id])).length,
      /** Gives the action's id. */
      async lose(when, work = pay) {
        relay.cut(when);
        const message = await messageOf(work());
        expect(message).toContain("its outcome is unknown");
        return /action (\w+)/.exec(message)![1]!;
      },
    };
  }

  return {
    ...base,
    agent,
    controller: (file?: string, notifyUrl?: string) =>
      new Controller(new Registry(file), {
        ledger,
        resources: async () => new Resources(ledger, [database]),
        settings: { ...base.settings, notifyUrl },
        log,
      }),
    operation: async (id) => (await ledger.machines.operation(id))!,
    story: async (id) =>
      (await ledger.machines.history(id)).map(({ name, to, result, notes }) =>
        [name, to ?? result, ...notes].join(" "),
      ),
    sign: async (approval) => signApproval(ledger, signer, await pendingApproval(ledger, approval)),
    [Symbol.asyncDispose]: () => cleanup[Symbol.asyncDispose](),
  };
}
