import { symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { expect, inject, test } from "vitest";
import { commandLine } from "../cli/belay.ts";
import { createHostedDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/folder.ts";
import { createStore } from "../support/minio.ts";
import { GUIDE, read, ROOT } from "./pages.ts";
import { follow } from "./transcript.ts";

const FIRST = "docs/guide/getting-started.md";
const [, SHOP] = /set role shop;(.*)\\connect postgres/s.exec(read("cli/local/shop.sql")) ?? [];

/** A reader's environment: `belay` and `psql` on the PATH, and a home folder of their own. */
function reader() {
  const HOME = scratchFolder();
  symlinkSync(join(ROOT, "dist/cli/main.js"), join(HOME, "belay"));
  return { HOME, PATH: [HOME, dirname(process.execPath), inject("postgresPrograms"), process.env.PATH].join(":") };
}

test("every page of the guide opens with an example", () => {
  expect(GUIDE.filter((page) => !/^```console\n\$ /m.test(read(page).split("\n## ")[0]))).toEqual([]);
});

test("a plain owner can follow the first page, from a URL to an undo", async () => {
  await using database = await createHostedDatabase(SHOP);
  const page = read(FIRST).replaceAll(/postgresql:\/\/app:\S+/g, database.owner.url);
  await follow(page, scratchFolder(), commandLine(reader()).env);
});

test("the examples of the README and the other pages print what they show", async () => {
  await using database = await createHostedDatabase(SHOP, undefined, { isInstalled: true });
  const { direct, bucket, env } = await createStore();
  const invoice = { Key: "invoices/1001.txt", Body: "Invoice 1001: 2 ropes, 179.80\n" };
  await direct.send(new PutObjectCommand({ Bucket: bucket, ...invoice }));
  const belay = commandLine({ ...reader(), ...env, BELAY_BACKEND_URL: database.owner.url });
  const gateway = await belay.protect("--guarantee");

  for (const page of ["README.md", ...GUIDE.filter((other) => other !== FIRST)])
    await follow(read(page).replaceAll("shop-files", bucket), scratchFolder(), belay.env);
  await gateway.stop();
});
