import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseBackendUrl } from "../../../../base/backend.ts";
import { connectClient } from "../../../../base/connect.ts";
import { loadSettings } from "../../../../base/settings.ts";
import { runProgram } from "../../../../capture/dump/programs.ts";
import { Server } from "../../../../capture/dump/server.ts";
import { commandLine } from "../../../cli/belay.ts";
import { connectBackend } from "../../../../gateway/sql/login/connect-backend.ts";
import { scratchFile, scratchFolder } from "../../../support/folder.ts";
import { hostedShop } from "./hosted.ts";

const withoutPassword = (url: string) => url.replace(/:[^:@]+@/, "@");

const urlWith = (url: string, command: string) =>
  loadSettings({ env: { BELAY_BACKEND_URL: withoutPassword(url), BELAY_BACKEND_PASSWORD_COMMAND: command } })
    .adminUrl ?? "";

test("each agent's connection and each dump gets the password of the moment", async () => {
  const shop = await hostedShop();
  const file = scratchFile("token", "");
  const server = new Server(urlWith(shop.owner.url, `cat '${file}'`));
  const [{ major }] = await shop.direct.query("select current_setting('server_version_num')::int / 10000 as major");
  const dump = join(scratchFolder(), "dump");
  for (const token of ["host:5432/?Action=connect&X=1", "the next one"]) {
    await shop.direct.query(`alter role ${shop.owner.name} password '${token}'`);
    writeFileSync(file, `${token}\n`);
    const { socket, cancelKey } = await connectBackend(server.backend, new Map());
    socket.destroy();
    expect(cancelKey).not.toHaveLength(0);
    await runProgram(server, { program: "pg_dump", major, database: shop.direct.name }, [`--file=${dump}`]);
  }
});

test("a wrapped agent sees neither command nor token, and later commands find the command in the home", async () => {
  const shop = await hostedShop();
  const belay = commandLine({
    BELAY_BACKEND_URL: withoutPassword(shop.owner.url),
    BELAY_BACKEND_PASSWORD_COMMAND: `cat '${scratchFile("token", "role-secret")}'`,
    KEPT_ELSEWHERE: "role-secret",
  });
  const { status, stdout, stderr } = await belay.run("protect", "--", "env");
  expect({ status, stdout }, stderr).toMatchObject({ status: 0, stdout: expect.stringContaining("DATABASE_URL=") });
  expect(stdout + stderr).not.toMatch(/role-secret|PASSWORD_COMMAND/);

  delete belay.env.BELAY_BACKEND_PASSWORD_COMMAND;
  expect(await belay.run("install")).toMatchObject({ status: 0 });
});

test.for([
  ["echo hush; echo hush >&2; exit 7", "ended with status 7"],
  ["echo hush; sleep 60", "did not end within"],
  ["true", "printed nothing"],
])("the error for the command %s says that it %s, and quotes nothing", async ([command, words]) => {
  const shop = await hostedShop();
  const backend = parseBackendUrl(urlWith(`${shop.owner.url}?connect_timeout=1`, command), "BELAY_BACKEND_URL");
  const { message } = await connectClient(backend, "test").catch((error) => error);
  expect(message).toContain(`the password command for BELAY_BACKEND_URL ${words}`);
  expect(message).not.toContain("hush");
});

test("a URL cannot name a command, and one login's command is not another's", () => {
  const env = { BELAY_BACKEND_URL: "postgresql://app@localhost/shop", BELAY_BACKEND_PASSWORD_COMMAND: "true" };
  expect(() => loadSettings({ env: { BELAY_BACKEND_URL: loadSettings({ env }).backendUrl } })).toThrow("cannot name");
  const adminUrl = "postgresql://owner:secret@localhost/shop";
  expect(loadSettings({ env: { ...env, BELAY_ADMIN_URL: adminUrl } })).toMatchObject({ adminUrl });
});
