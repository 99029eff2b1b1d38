import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");
export const read = (file: string) => readFileSync(join(ROOT, file), "utf8");

export const PAGES = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);
export const GUIDE = PAGES.filter((page) => page.startsWith("docs/guide/"));
