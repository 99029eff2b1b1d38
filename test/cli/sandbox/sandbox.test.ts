import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, inject, onTestFinished, test } from "vitest";
import { commandLine } from "../belay.ts";
import { MAIN } from "../hook/scene.ts";
import { createDatabase } from "../../support/database.ts";
import { scratchFolder } from "../../support/folder.ts";
import { createStore } from "../../support/minio.ts";

/** Belay's home lies inside the working directory, where only a mask keeps it from the run. */
function project(files = {}, settings = {}) {
  const root = join(realpathSync(scratchFolder()), "project");
  mkdirSync(root);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), String(content), { mode: 0o755 });
  }
  const env = { PATH: process.env.PATH, HOME: join(root, "../user"), BELAY_HOME: join(root, "var/state"), ...settings };
  function protect(...words) {
    const child = spawn(process.execPath, [MAIN, "protect", "--sandbox", ...words], { cwd: root, env });
    onTestFinished(() => void child.kill("SIGKILL"));
    const ended = async () => {
      const [stdout, stderr, [status]] = await Promise.all([
        text(child.stdout),
        text(child.stderr),
        once(child, "exit"),
      ]);
      return { stdout, stderr, status };
    };
    return { child, ended };
  }
  return { root, env, protect };
}

async function serve(address) {
  const server = createServer((_request, response) => response.end("hello")).listen(address);
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

test("a sandboxed run reaches its project, the gateway and the allowed hosts, and nothing else", async () => {
  await using database = await createDatabase("create table notes (id int primary key)");
  const store = await createStore();
  const files = {
    "keys/authority.key": "the key",
    "../user/.aws/credentials": "cloud login",
    "../user/.claude/settings.json": "{}",
    "belay.env": `BELAY_BACKEND_URL=${database.url}\nBELAY_AUTHORITY_KEY=keys/authority.key\nBELAY_POLICY_FILE=policy.json`,
    ".env": `DATABASE_URL="${database.url}"`,
    ".env.example": "PORT=3000",
    "apps/api/.env": `DATABASE_URL=${database.url}`,
    "policy.json": '{"rules": []}',
    "notes.md": "draft",
    tidy: "\x7fELF",
  };
  const { root, env, protect } = project(files, { ...store.env, AZURE_CLIENT_SECRET: "cloud login" });
  const [state, elsewhere] = [env.HOME, scratchFolder()];
  const [allowed, other] = [await serve({ host: "127.0.0.1", port: 0 }), await serve({ host: "127.0.0.1", port: 0 })];
  await serve(join(root, "daemon.sock"));
  const [postgres, minio] = [database.url, inject("minio").endpoint].map((url) => Number(new URL(url!).port));

  const cases = {
    "the key": [["read", "keys/authority.key"], "EACCES"],
    "the settings file": [["read", "belay.env"], "EACCES"],
    "the home": [["read", "var/state/gateway.json"], "ENOENT"],
    "a cloud login": [["read", "../user/.aws/credentials"], "ENOENT"],
    "a cloud variable": [["variable", "AZURE_CLIENT_SECRET"], null],
    "a dotenv file with the real URL": [["read", ".env"], "EACCES"],
    "one further down": [["read", "apps/api/.env"], "EACCES"],
    "another dotenv file": [["read", ".env.example"], "PORT=3000"],
    "the project": [["write", "made.txt"], "done"],
    "a state folder": [["write", join(state, "history")], "done"],
    "the temp folder": [["write", `${elsewhere}-private`], "done"],
    "the host's temp folder": [["write", join(elsewhere, "x")], "ENOENT"],
    "the rest": [["write", join(import.meta.dirname, "made.txt")], "EROFS"],
    "the policy": [["write", "policy.json"], "EROFS"],
    "the user's hooks": [["write", "../user/.claude/settings.json"], "EROFS"],
    "new hooks in the project": [["write", ".claude/settings.local.json"], "EROFS"],
    "the folder above the hooks": [["move", "../user/.claude"], "EBUSY"],
    "the folder above the home": [["move", "var"], "EBUSY"],
    "a process outside": [["signal", process.pid], "ESRCH"],
    "a host socket": [["connect", "daemon.sock"], expect.stringMatching(/^E(CONNREFUSED|ACCES)$/)],
    "Postgres by the proxy": [["tunnel", `localhost:${postgres}`], 403],
    "Postgres directly": [["connect", postgres, "127.0.0.1"], "ECONNREFUSED"],
    "the store by the proxy": [["proxied", `http://localhost:${minio}/`], expect.stringContaining("protected backend")],
    "another server": [["tunnel", `127.0.0.1:${other}`], 403],
    "the allowed server": [["fetch", `http://127.0.0.1:${allowed}/`], "hello"],
    "it by a tunnel": [["tunnel", `127.0.0.1:${allowed}`], 200],
    "it by the proxy": [["proxied", `http://127.0.0.1:${allowed}/`], "hello"],
    SQL: [["sql", "insert into notes values (1)"], 1],
    S3: [["s3", store.bucket], 5],
    "the hook, which lets a script pass": [["hookedRemoval", MAIN, "notes.md"], ""],
  };
  const column = (at) => Object.fromEntries(Object.entries(cases).map(([name, row]) => [name, row[at]]));
  const flags = ["--guarantee", "--config", "belay.env", "--writable", state];
  const hosts = ["--allow-host", `127.0.0.1:${allowed}`, "--allow-host", "localhost:*"];
  const probe = [process.execPath, join(import.meta.dirname, "probe.mjs"), JSON.stringify(column(0))];
  const { stdout, stderr, status } = await protect(...flags, ...hosts, "--", ...probe).ended();
  expect(status, stderr).toBe(0);
  expect(JSON.parse(stdout)).toEqual(column(1));
  expect(stderr).toContain("4 actions committed");
  expect(stderr).toContain(`refused a connection: 127.0.0.1:${other}`);
  expect([`${elsewhere}-private`, join(root, ".claude")].filter(existsSync)).toEqual([]);

  await commandLine({ BELAY_HOME: env.BELAY_HOME }).json(
    "undo",
    /Run (run_\w+)/.exec(stderr)?.[1],
    "--yes",
    "--on-conflict",
    "overwrite",
  );
  expect(readFileSync(join(root, "notes.md"), "utf8")).toBe("draft");
  expect(await database.query("select * from notes")).toEqual([]);
});

test("what a sandboxed run changes without the hook is saved, and comes back", async () => {
  const { root, env, protect } = project({ "notes.md": "draft" });
  const { stderr } = await protect("--", "mv", "notes.md", "moved.md").ended();
  expect(stderr).toMatch(/1 action committed, 0 refused. Ceiling automatic/);
  await commandLine({ BELAY_HOME: env.BELAY_HOME }).json("undo", /Run (run_\w+)/.exec(stderr)?.[1], "--yes");
  expect(readFileSync(join(root, "notes.md"), "utf8")).toBe("draft");
  expect(existsSync(join(root, "moved.md"))).toBe(false);
});

test("the command has a session of its own, hears Ctrl-C, and dies with Belay", async () => {
  // Field 6 is the session, which reads 0 if its leader is outside the sandbox.
  const script = `process.on("SIGINT", () => console.log("interrupted"));
    console.log(fs.readFileSync("/proc/self/stat", "utf8").split(" ")[5]);
    setTimeout(() => console.log("survived"), 15e3);`;
  const { child } = project().protect("--", process.execPath, "-e", script);
  const line = async () => String((await once(child.stdout, "data"))[0]).trim();
  expect(Number(await line())).toBeGreaterThan(0);
  child.kill("SIGINT");
  expect(await line()).toBe("interrupted");
  child.kill("SIGKILL");
  expect(await text(child.stdout)).toBe("");
});

test("where bubblewrap cannot run, the command does not run either", async () => {
  const programs = scratchFolder();
  writeFileSync(join(programs, "bwrap"), "#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1", {
    mode: 0o755,
  });
  const { root, protect } = project({}, { PATH: programs });
  const { status, stderr } = await protect("--", "/bin/sh", "-c", ": > ran").ended();
  expect([status, readdirSync(root)]).toEqual([1, []]);
  expect(stderr).toMatch(/the command did not run: No permissions to create a namespace.*apt install bubblewrap/);
});
