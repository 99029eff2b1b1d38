import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createKey, openSigner } from "../../../authority/signer.ts";
import { commandLine } from "../../cli/belay.ts";
import { scratchFolder } from "../../support/folder.ts";
import { DELETE, startShop } from "./held.ts";

const commandsFor = (shop, keyFile = shop.keyFile) =>
  commandLine({ BELAY_HOME: shop.settings.home, BELAY_BACKEND_URL: shop.backend.url, BELAY_AUTHORITY_KEY: keyFile });

test("approve shows the effect with the agent's text escaped, and signs only for the right digest", async () => {
  const setup = String.raw`update item set name = E'row\x1b[2J' where id = 1;`;
  await using shop = await startShop({ setup });
  const belay = commandsFor(shop);
  const sql = "delete from item where id = 1 and name <> $1 /* \u001b[2J\r\nDigest \u202e */";
  const id = await shop.held(sql, ["value\u009b2J"]);
  const [{ proofDigest }] = await belay.json("approvals");

  const { status, stdout } = await belay.run("approve", id, "--proof", proofDigest.slice(0, 11));
  expect(status).toBe(3);
  for (const shown of [
    String.raw`/* \u001b[2J\r\nDigest \u202e */`,
    String.raw`value\u009b2J`,
    String.raw`row\u001b[2J`,
  ])
    expect(stdout).toContain(shown);
  expect(stdout).toMatch(/delete table public.item: 1 row[^]*invertible +ok/);
  await shop.held(sql, ["value\u009b2J"]);

  await belay.json("approve", id, "--proof", proofDigest.slice(0, 12));
  expect(await belay.json("approvals")).toEqual([]);
  expect((await shop.agent.query(sql, ["value\u009b2J"])).rowCount).toBe(1);
});

test("the first key enrols itself; a second is added, rotated and removed by signature", async () => {
  const folder = scratchFolder();
  const ann = commandLine({ BELAY_AUTHORITY_KEY: join(folder, "ann") });
  const bob = commandLine({ BELAY_HOME: ann.home, BELAY_AUTHORITY_KEY: join(folder, "bob") });
  const first = await ann.json("keygen", "--no-passphrase", "--name", "ann");
  const second = await bob.json("keygen", "--no-passphrase");
  expect([first.enrolled, second.enrolled]).toEqual([true, false]);

  await ann.json("keys", "add", second.publicKey, "--name", "bob");
  const rotated = await bob.json("keys", "rotate", "--no-passphrase");
  await bob.json("keys", "remove", first.id);
  expect(await ann.json("keys", "list")).toMatchObject([{ id: rotated.id, name: "bob", enrolledBy: second.id }]);
});

test("a key's file is private, and useless without its passphrase", async () => {
  const keyFile = join(scratchFolder(), "key");
  const { keyId } = createKey(keyFile, "correct horse");
  expect(statSync(keyFile).mode & 0o777).toBe(0o600);
  expect(readFileSync(keyFile, "utf8")).toContain("ENCRYPTED PRIVATE KEY");
  await expect(openSigner({ keyFile, passphrase: "wrong" })).rejects.toThrow("not the key's passphrase");
  expect(await openSigner({ keyFile, passphrase: "correct horse" })).toMatchObject({ keyId });
});

test("a freeze stops writes, open transactions and approved retries, but not reads or undo", async () => {
  await using shop = await startShop();
  const belay = commandsFor(shop);
  const other = await shop.newRun();
  await other.agent.query("insert into item values (50)");
  await shop.approved(DELETE);
  const open = await shop.connect();
  await open.query("begin; insert into note default values");

  await belay.json("freeze", "--reason", "an incident");
  const probe = () =>
    shop.agent.query("update item set name = '' where id = 0").then(
      () => "ran",
      ({ message }) => message,
    );
  await expect.poll(probe).toMatch(/^belay: blocked: .* frozen all writes \(an incident\)/);
  await expect(open.query("commit")).rejects.toThrow("frozen");
  await expect(shop.agent.query(DELETE)).rejects.toThrow("frozen");
  await other.undo();
  expect((await shop.agent.query("table item")).rowCount).toBe(20);

  const stranger = join(scratchFolder(), "key");
  createKey(stranger);
  expect(await commandsFor(shop, stranger).run("thaw")).toMatchObject({ status: 3 });
  await belay.json("thaw");
  await expect.poll(probe).toBe("ran");
  expect((await shop.agent.query(DELETE)).rowCount).toBe(5);
});
