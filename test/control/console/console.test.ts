import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import type { Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Cleanup } from "../../../cli/cleanup.ts";
import { consolePass } from "../../../control/console/access.ts";
import { READERS } from "../../../control/console/readers.ts";
import { launchChromium } from "./chromium.ts";
import { HOSTILE, HOSTILE_SHOWN, MAIN, type Scene, startScene, TOKEN } from "./scene.ts";

const cleanup = new Cleanup();
const complaints: string[] = [];
let scene: Scene, page: Page, lead, helper, link: string, approval: string;

const go = (place) => page.goto(`${scene.url}#${new URLSearchParams(place).toString()}`);
const sees = (selector, text) =>
  expect.poll(async () => (await page.locator(selector).allInnerTexts()).join("\n")).toContain(text);
const open = (text) => page.locator(".timeline .row", { hasText: text }).click();

beforeAll(async () => {
  const launching = launchChromium().then((browser) => cleanup.closing(browser));
  [scene] = await Promise.all([startScene(cleanup), launching]);
  const printed = scene.belay("console", "--json");
  lead = await scene.newAgent("tidy-shop");
  helper = await scene.newAgent(HOSTILE, lead.run);
  await lead.sql("update products set price = 99 where id = 1");
  await lead.sql("alter table customers add column phone text");
  await helper.sql(`update products set name = '${HOSTILE}' where id = 2`);
  approval = await lead.held("delete from payments where id = $1", [1]);
  await scene.resources.sync(scene.ledger);
  link = JSON.parse(await printed).url;

  page = await (await launching).newPage({ viewport: { width: 1440, height: 900 } });
  page.on("pageerror", ({ message }) => complaints.push(message));
  page.on("console", (message) => {
    if (/Content Security|Trusted/.test(message.text())) complaints.push(message.text());
  });
  page.on("request", (sent) => {
    if (
      !sent.url().startsWith(scene.url) ||
      sent.url().includes("/acts/") ||
      /pass=|token/.test(sent.url().split("#")[0]!)
    )
      complaints.push(sent.url());
  });
});
afterEach(() => expect(complaints.splice(0)).toEqual([]));
afterAll(() => cleanup[Symbol.asyncDispose]());

describe("who gets in", () => {
  const operator = { authorization: `Bearer ${TOKEN}` };
  async function statusOf(path, headers, method = "GET") {
    const [response] = await once(request(scene.url + path, { headers, method }).end(), "response");
    return response.resume().statusCode;
  }

  test("only the operator's token, or a pass that is still good, reads anything", async () => {
    const basic = `Basic ${btoa(`${lead.run}:${lead.password}`)}`;
    const stretched = consolePass(TOKEN, 1).replace(/^1/, `${Date.now() + 1e6}`);
    const passes = [lead.password, consolePass(TOKEN, Date.now() - 1), consolePass("another gateway's"), stretched];
    for (const name of Object.keys(READERS))
      for (const authorization of ["", basic, ...passes.map((pass) => `Bearer ${pass}`)])
        expect(await statusOf(`api/${name}`, { authorization })).toBe(401);
    expect(await statusOf("api/runs", operator)).toBe(200);
    expect(await statusOf("api/runs", { authorization: `Bearer ${consolePass(TOKEN)}` })).toBe(200);
    expect(link).not.toContain(TOKEN);
  });

  test.each([
    [{ host: "rebound.example" }, 403],
    [{ host: "127.0.0.1.rebound.example" }, 403],
    [{ host: "Other.example:8443" }, 200],
    [{ host: "[::1]:80" }, 200],
    [{ host: "belay.example", origin: "https://belay.example" }, 200],
    [{ origin: "http://127.0.0.1:1" }, 403],
    [{ origin: "null" }, 403],
    [{ "sec-fetch-site": "same-site" }, 403],
  ])("with %o the answer is %i", async (headers, status) => {
    expect(await statusOf("api/status", { ...operator, ...headers })).toBe(status);
  });

  test("a bad id is the asker's fault", async () => {
    for (const query of ["action?id=%00", "action?id=act_none", "run", "graph?id=x", "plan?id=x"])
      expect(await statusOf(`api/${query}`, operator)).toBe(400);
  });

  test("a wrong token is turned away, and the printed link signs in and leaves the address", async () => {
    const response = await page.goto(scene.url);
    expect(response?.headers()["content-security-policy"]).toContain("default-src 'none'");
    await page.getByLabel("operator's token").fill(lead.password);
    await page.keyboard.press("Enter");
    await sees("[role=alert]", "not this gateway's");
    await page.goto(link);
    await sees(".runs", "tidy-shop");
    expect(page.url()).toBe(scene.url);
  });
});

describe("in the browser", () => {
  beforeAll(async () => {
    await page.goto(link);
  });

  test("a sub-agent stands beneath its parent, and all that it wrote stays text", async () => {
    await sees(".runs .row:nth-child(3) .child", HOSTILE_SHOWN);
    await open("set name");
    await sees(".panel .diff .good .changed", HOSTILE_SHOWN);
    expect(await page.locator(".work img").count()).toBe(0);
    expect(await page.content()).not.toContain("\u202e");
  });

  test("the keyboard alone opens an action's proof and rows, and comes back", async () => {
    await go({ run: lead.run });
    await page.locator(".timeline .row", { hasText: "add column" }).focus();
    await page.keyboard.press("j");
    await page.keyboard.press("Enter");
    await sees(".panel .diff .bad .changed", "189.00");
    await sees(".panel .diff .good .changed", "99.00");
    expect(await page.locator(".panel .proof .good").count()).toBe(5);
    await page.keyboard.press("Escape");
    await sees("a.row:focus", "set price");
  });

  test("a schema change shows its difference and the way back", async () => {
    await open("add column");
    await sees(".panel .diff li.good", "phone");
    await sees(".panel .diff pre", "drop column");
  });

  test("the graph joins two agents' updates at their table, and shows what the held delete needs", async () => {
    await go({ run: lead.run, tab: "graph" });
    await sees(".is-step", "next: approve");
    await page.locator(".is-resource", { hasText: "products" }).hover();
    await expect.poll(() => page.locator(".is-action:not(.faded)").count()).toBe(2);
  });

  test("the undo preview changes nothing, and shows a customer's later write as a conflict", async () => {
    await go({ run: lead.run, tab: "undo" });
    await sees(".notice", "would undo 3 actions");
    await sees(".command", `undo ${lead.run}`);
    expect(await scene.direct.query("select price from products where id = 1")).toEqual([{ price: "99.00" }]);
    await scene.direct.query("update products set price = null where id = 1");
    await page.getByRole("button", { name: "Plan again" }).click();
    await sees(".notice", "Blocked by 1 conflict");
    await sees(".diff", "products (id=1)");
    await sees(".diff .warn", "NULL");
  });

  test("approvals, manifests and requests for grants each give their command", async () => {
    await go({ page: "approvals" });
    await open("delete from payments");
    await sees(".command", `approve ${approval}`);
    await sees(".lines", '$1 = "1"');
    const effects = [{ kind: "postgres", sql: "delete from orders where id = 1" }];
    const manifest = await scene.manifests.prepare({ effects }, { run: lead.run });
    await go({ page: "manifests" });
    await page.getByRole("link", { name: "Decide on it" }).click();
    await sees(".command", `approve ${manifest.approval.id}`);
    await scene.belay("deny", manifest.approval.id);
    await go({ page: "manifests" });
    await sees(".card", "Denied by ada (command line) at");
    expect(await page.locator(".badge").allInnerTexts()).toEqual(["denied", "not-executed"]);
    await go({ run: lead.run });
    await sees(".timeline .row:has(.entry.sql)", "delete from orders where id = 1");
    const expiresAt = new Date(Date.now() + 600e3).toISOString();
    const grant = {
      version: 1,
      id: "grant_1",
      name: "gh.pr.merge",
      run: null,
      role: "ci",
      scope: null,
      uses: 1,
      expiresAt,
    } as const;
    await scene.ledger.saveGrant(grant, await scene.signer.sign("grant", grant), scene.signer.keyId);
    await scene.ledger.requestGrant({
      run: lead.run,
      name: "npm.publish",
      scope: ["a b"],
      uses: 1,
      minutes: 5,
      reason: HOSTILE,
    });
    await go({ page: "capabilities" });
    await sees(".command", `grant npm.publish --run ${lead.run} '--scope=a b'`);
    await sees(".items", "role ci");
    await sees("q", HOSTILE_SHOWN);
    await sees("h2", `tidy-shop #${lead.run.slice(-4)} asks for npm.publish`);
    await sees("nav a[aria-current] .count", "1");
  });

  test("an irreversible action lowers the ceiling and is listed, and one in doubt shows its machine", async () => {
    const { run } = await scene.newAgent("release");
    const [model] = await scene.ledger.actions(lead.run);
    const lost = {
      ...model!,
      id: "act_lost",
      run,
      status: "unknown",
      band: "impossible",
      score: 0,
      images: "none",
    } as const;
    await scene.ledger.machines.open({ ...lost, statements: ["call pay()"], effects: [] }, "digest", {});
    await sees(".timeline", "call pay()");
    expect(await page.locator(".timeline .row").count()).toBe(1);
    await go({ page: "recovery" });
    await sees("h3", "SQL-COMMIT");
    expect(await page.locator(".states [aria-current]").count()).toBe(1);
    await go({ run });
    await sees(".runs .score", "impossible");
  });

  test("coverage warns of a backend role that owns schema belay", async () => {
    await go({ page: "coverage" });
    await sees(".checks li:has(.warn)", "owns schema belay");
  });

  test("paging meets every action once, though all have one time", async () => {
    const { run } = await scene.newAgent("busy");
    const [model] = await scene.ledger.actions(lead.run);
    const texts = Array.from({ length: 60 }, (_, n) => `statement ${n}`);
    for (const [n, text] of texts.entries())
      await scene.ledger.recordAction({
        ...model!,
        id: `act_${n}`,
        run,
        status: "blocked",
        statements: [text],
        effects: [],
      });
    await go({ run });
    await sees(".timeline", "statement 59");
    const first = await page.locator(".timeline code").allInnerTexts();
    await page.getByRole("link", { name: "Older" }).first().click();
    await sees(".timeline", "statement 0");
    expect([...first, ...(await page.locator(".timeline code").allInnerTexts())]).toEqual(texts.toReversed());
    await page.getByRole("link", { name: "Newer" }).click();
    await sees(".timeline", "statement 59");
    await page.locator(".runs a.row").focus();
    await page.keyboard.press("Tab");
    await sees(":focus", "Older");
  });

  test("a search keeps its filter in the address, and finds a row by its key", async () => {
    await go({ page: "search" });
    await page.getByLabel("Table or bucket").fill("products");
    await page.keyboard.press("Enter");
    await expect.poll(() => page.locator(".timeline .row").count()).toBe(2);
    await page.getByText("More filters").click();
    await page.getByLabel("Key").fill("2");
    await page.keyboard.press("Enter");
    await expect.poll(() => page.url()).toBe(`${scene.url}#page=search&table=products&key=2`);
    await page.reload();
    await expect
      .poll(() => page.locator(".timeline code").allInnerTexts())
      .toEqual([expect.stringContaining("set name")]);
    await go({ page: "search", text: HOSTILE, verdict: "block" });
    await sees(".empty", "No action matches");
    expect(await page.locator(".work img").count()).toBe(0);
  });

  test("of a long value it shows the part that differs", async () => {
    const agent = await scene.newAgent("editor");
    await scene.direct.query("update customers set fax = repeat('5', 900) || ' old end' where id = 3");
    await agent.sql("update customers set fax = replace(fax, 'old', 'new') where id = 3");
    await go({ run: agent.run });
    await open("set fax");
    await sees(".panel .diff .bad .changed", "555 old end");
    await sees(".panel .diff .good .changed", "555 new end");
  });

  test("a copied command runs in any folder", async () => {
    await go({ page: "coverage" });
    await sees(".command code", "doctor");
    expect(await page.locator(".command code").innerText()).toMatch(/^BELAY_HOME=\/\S+ node \/\S+ doctor$/);
  });

  test("a gateway that takes requests and never answers is not shown as live", async () => {
    await sees(".pulse", "Live");
    await page.route("**/api/*", () => {});
    await sees(".pulse", "Not live");
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await sees(".pulse", "Live");
  });

  test("it follows the system's colours", async () => {
    const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    expect(await background()).not.toBe(light);
  });
});

test("a freeze and a fence reach the open page and a running `belay watch` by themselves", async () => {
  await page.goto(link);
  const watch = spawn(process.execPath, [MAIN, "watch"], { env: scene.own });
  cleanup.defer(() => watch.kill());
  let output = "";
  watch.stdout.on("data", (data) => (output += data));
  await expect.poll(() => output).toContain(`└ ${helper.run}`);
  expect(output).toContain(`approve ${approval}`);

  await scene.ledger.freeze(HOSTILE);
  await scene.ledger.fence.raise({ causes: ["a store went back"], forgetful: false });
  await sees(".alarm", HOSTILE_SHOWN);
  await sees(".alarm", "a store went back");
  await go({ page: "coverage" });
  await sees(".checks li:has(.bad)", "no agent can write");
  await expect.poll(() => output).toContain("FENCED: a store went back");
  await expect.poll(() => output).toContain(`FROZEN: ${HOSTILE_SHOWN}`);
  for (const character of ["\u001b", "\u202e"]) expect(output).not.toContain(character);
  watch.kill("SIGINT");
  expect(await once(watch, "exit")).toEqual([0, null]);
});
