import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, inject, test } from "vitest";
import { commandLine } from "../cli/belay.ts";
import { createHostedDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/folder.ts";

const ROOT = join(import.meta.dirname, "../..");
const read = (page) => readFileSync(join(ROOT, page), "utf8");
const PAGES = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);

test("the commands of the getting-started page work as written", async () => {
  await using database = await createHostedDatabase("create table orders (id int primary key)");
  const page = read("docs/guide/getting-started.md").replace(/postgresql:\/\/app:\S+/, database.owner.url);
  const blocks = [...page.matchAll(/^```sh\n(.*?)^```/gms)].map(([, text]) => text);
  const [install, start, ...rest] = blocks;
  const belay = commandLine({ BELAY_BACKEND_URL: database.owner.url });
  const bin = scratchFolder();
  symlinkSync(join(ROOT, "dist/cli/main.js"), join(bin, "belay"));
  const PATH = [bin, dirname(process.execPath), inject("postgresPrograms"), process.env.PATH].join(":");
  const shell = (script) => promisify(execFile)("bash", ["-ec", script], { env: { ...belay.env, PATH } });

  await shell(install);
  const gateway = await belay.protect(...start.trim().replace("belay protect ", "").split(" "));
  const { stdout, stderr } = await shell(rest.slice(0, -1).join("\n"));
  await gateway.stop();

  expect(stderr).toContain("builtin-no-where");
  expect(stdout).toMatch(/DELETE 1\nrefused\n.*lose.*Undid 2 actions.*keep.*lose.*now/s);
  expect(await database.query("select to_regclass('trial_notes') as found")).toEqual([{ found: null }]);
  await shell(rest.at(-1));
  expect(await database.query("select from pg_namespace where nspname = 'belay'")).toEqual([]);
});

test("every link leads to a page and a heading, and the README lists every page", () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = ["README.md", ...PAGES].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^#)]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      const found = existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
      return found ? [] : [`${page} ${link}`];
    }),
  );
  expect(broken).toEqual([]);
  expect(PAGES.filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
});
