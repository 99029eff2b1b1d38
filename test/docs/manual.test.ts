import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { GUIDE, PAGES, read, ROOT } from "./pages.ts";

test("the manual stays short enough to finish", () => {
  const words = ["README.md", ...PAGES].flatMap((page) => read(page).match(/\S+/g) ?? []);
  expect(words.length).toBeLessThanOrEqual(26_000);
  expect(GUIDE.length).toBeLessThanOrEqual(8);
});

test("every link leads to a page and a heading, and the README lists every page", () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = ["README.md", "CHANGELOG.md", ...PAGES].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^#)]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      const found = existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
      return found ? [] : [`${page} ${link}`];
    }),
  );
  expect(broken).toEqual([]);
  expect(PAGES.filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
});
