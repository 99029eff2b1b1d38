import { cpSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandLine } from "../../cli/belay.ts";
import { scratchFolder } from "../../support/folder.ts";
import { createStore } from "../../support/minio.ts";

test("with no gateway up, the vault keeps a home that was put back from spending an approval again", async () => {
  const [belay, file] = [commandLine((await createStore()).env), join(scratchFolder(), "report")];
  belay.env.BELAY_AUTHORITY_KEY = `${belay.home}.key`;
  writeFileSync(file, "a");
  await (await belay.protect()).stop();
  await belay.json("keygen", "--no-passphrase");
  const { id, approval, proofDigest } = await belay.json("prepare", "--delete", file);
  await belay.json("approve", approval.id, "--proof", proofDigest);
  cpSync(belay.home, `${belay.home}.copy`, { recursive: true });
  await belay.json("deny", approval.id);
  await (await belay.protect()).stop();
  rmSync(belay.home, { recursive: true });
  cpSync(`${belay.home}.copy`, belay.home, { recursive: true });

  expect(await belay.run("commit", id)).toMatchObject({ status: 3, stderr: expect.stringContaining("fenced") });
  expect(existsSync(file)).toBe(true);
  expect(await belay.json("doctor")).toContainEqual(expect.objectContaining({ check: "fence", ok: false }));
});
