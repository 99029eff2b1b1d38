import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Cleanup } from "../../../cli/cleanup.ts";
import { consolePass } from "../../../control/console/access.ts";
import { launchChromium } from "./chromium.ts";
import { type Scene, startScene, TOKEN } from "./scene.ts";

const cleanup = new Cleanup();
let scene: Scene, browser: Browser;

beforeAll(async () => {
  [scene, browser] = await Promise.all([startScene(cleanup), launchChromium().then((one) => cleanup.closing(one))]);
});
afterAll(() => cleanup[Symbol.asyncDispose]());

describe.each([
  [390, "dark"],
  [1280, "light"],
] as const)("at %i px, in %s", (width, colorScheme) => {
  let page: Page;
  const go = (place) => page.goto(`${scene.url}#${new URLSearchParams(place).toString()}`);
  const sees = (selector, text) =>
    expect.poll(async () => (await page.locator(selector).allInnerTexts()).join("\n")).toContain(text);
  const prices = async () =>
    (await scene.direct.query("select price::int from products order by id")).map(({ price }) => price);

  /** By Tab and Enter, so that what the keyboard cannot reach fails. */
  async function press(name: string | RegExp, key = "Enter") {
    const target = page.locator("a, button, summary, label").filter({ hasText: name, visible: true }).first();
    await target.waitFor();
    for (let tabs = 0; !(await target.evaluate((element) => element.matches(":focus-within"))); tabs++) {
      expect(tabs).toBeLessThan(80);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press(key);
  }

  /** Nothing may stick out sideways. With SCREENSHOTS set to a folder, a picture is left there. */
  async function fits(name: string) {
    const overflow =
      "Math.max(...[...document.querySelectorAll('html, main, .panel')].map((one) => one.scrollWidth - one.clientWidth))";
    expect(await page.evaluate(overflow)).toBe(0);
    const folder = process.env.SCREENSHOTS;
    if (folder)
      await page.screenshot({ path: join(mkdirSync(folder, { recursive: true }) ?? folder, `${name}-${width}.png`) });
  }

  beforeAll(async () => {
    page = await browser.newPage({ viewport: { width, height: 844 }, colorScheme });
    const session = await page.context().newCDPSession(page);
    await session.send("WebAuthn.enable");
    await session.send("WebAuthn.addVirtualAuthenticator", {
      options: {
        protocol: "ctap2",
        transport: "internal",
        hasResidentKey: true,
        hasUserVerification: true,
        isUserVerified: true,
      },
    });
  });
  afterAll(() => page.close());

  test("a passkey is made on the page, and enrolled on the command line", async () => {
    await go({ pass: consolePass(TOKEN) });
    if (width < 760) await press("More");
    await fits("menu");
    await press("Keys");
    await page.getByLabel("Whose it is").fill(`phone ${width}`);
    await press("Make a passkey");
    await sees(".command", "keys add passkey:");
    await fits("keys");
    const [publicKey] = /passkey:\S+/.exec(await page.locator(".command code").innerText())!;
    await scene.belay("keys", "add", publicKey, `--name=phone ${width}`);
    await sees(".notice", "It is enrolled");
  });

  test("a link opens nothing until a passkey signs in, and then leads to the approval", async () => {
    const agent = await scene.newAgent("refunds");
    const refund = `delete from payments where id = ${width < 760 ? 1 : 2}`;
    const approval = await agent.held(refund);
    await page.evaluate("sessionStorage.clear()");
    await go({ approval });
    await page.reload();
    await sees("main", "Sign in with a passkey");
    expect(await page.content()).not.toContain("payments");
    await fits("sign-in");
    await press("Sign in with a passkey");
    await sees("pre", refund);
    await fits("approval");
    await press(/^\s*Approve$/);
    await sees("footer .notice", `Approved by phone ${width} at`);
    await sees("footer:focus", "Approved by");
    await fits("approved");
    await agent.sql(refund);
    await sees("h2 .badge", "used");
  });

  test("a request that the agent widens while it is being read is not granted unseen", async () => {
    const { run } = await scene.newAgent("release");
    const ask = (...scope: string[]) =>
      scene.ledger.requestGrant({ run, name: "git.push.force", scope, uses: 1, minutes: 5, reason: "" });
    await ask("origin:draft");
    await go({ page: "capabilities" });
    await sees(".card .body", "on origin:draft");
    await ask("origin:*");
    await sees(".notice", "changed its request");
    await sees(".card .body", "on origin:draft");
    expect(await page.getByRole("button", { name: "Grant" }).count()).toBe(0);
    await press("Show the new terms");
    await sees(".card .body", "on origin:*");
    await press(/^\s*Grant$/);
    await sees(".items li", `release #${run.slice(-4)}`);
  });

  test("a run's page lists the rows that stayed because of another's conflict", async () => {
    await scene.direct.query("insert into products values (4, 'Sling', 20), (5, 'Quickdraw', 30)");
    const agent = await scene.newAgent("discount");
    await agent.sql("update products set price = price - 1 where id > 3; update customers set fax = '1' where id = 2");
    await scene.direct.query("delete from products where id = 4");
    await go({ run: agent.run, tab: "undo" });
    await press("Leave the rest for later");
    await press("Undo 1 action");
    await sees(":focus", "skipped 2 conflicts");
    await press("Timeline");
    await sees(".card:has(h2:text('only partly undone')) figcaption", "products (id=5)");
    await scene.direct.query("delete from products where id = 5");
  });

  test("an incident: freeze, see the impact, decide the conflicts, undo, and thaw", async () => {
    await scene.direct.query("update products set price = id * 100");
    const lead = await scene.newAgent("spring-sale");
    const helper = await scene.newAgent("repricer", lead.run);
    await helper.sql("update products set price = 1 where id in (1, 2, 3)");
    await scene.direct.query("update products set price = 7 where id in (1, 2)");
    await scene.resources.sync(scene.ledger);

    await go({});
    await press("Freeze all agents");
    await press(/^\s*Freeze$/);
    await sees(".alarm", "Frozen");
    await expect(helper.sql("update products set price = 2 where id = 3")).rejects.toThrow("frozen");
    await fits("frozen");
    await go({ run: lead.run });
    await sees(".heading", "sub-agents included: 3 rows");
    await sees(".timeline", `repricer #${helper.run.slice(-4)}`);
    await fits("run");
    await press("Impact");
    await sees(".section", "2 rows of public.products");
    await fits("impact");

    await press(/^Undo$/);
    await sees(".notice", "Blocked by 2 conflicts");
    await page.locator(".conflict", { hasText: "id=1" }).getByLabel("Restore").check();
    await fits("conflicts");
    await press("Leave the rest for later");
    await press("Undo 1 action");
    await sees(":focus", "Undid 1 action (2 rows), and skipped 1 conflict");
    await fits("outcome");
    expect(await prices()).toEqual([100, 7, 300]);
    await press("Timeline");
    await sees(".card:has(h2:text('only partly undone')) figcaption", "products (id=2)");
    await fits("left");

    await press("Thaw");
    await expect.poll(() => page.locator(".alarm").count()).toBe(0);
    await press("Stop this run");
    await press("Revoke");
    await sees(".heading", "revoked at");
    await expect(helper.sql("select 1")).rejects.toThrow("authentication failed");
  });

  test("an action's panel leaves the alarms in sight and keeps the focus, and previews that action's own undo", async () => {
    const agent = await scene.newAgent("tidy-shop");
    await agent.sql("update customers set plan = 'free' where id = 1");
    await agent.sql("update orders set status = 'cancelled because the customer has left' where customer = 1");
    const { id } = await scene.ledger.freeze();
    await go({ run: agent.run });
    await press("update customers");
    await sees(".panel .diff", "free");
    await sees(".alarm", "Frozen");
    await fits("panel");
    const [alarm, panel] = [await page.locator(".alarm").boundingBox(), await page.locator(".panel").boundingBox()];
    expect(panel!.y).toBeGreaterThanOrEqual(alarm!.y + alarm!.height);
    expect(await page.locator("main").isVisible()).toBe(width > 1100);
    await page.keyboard.press("Escape");
    await sees("a.row:focus", "update customers");
    await page.keyboard.press("Enter");
    await press("Preview its undo");
    await sees("h2", "Undo of one action");
    await sees(".notice", "would undo 1 action");
    await scene.ledger.endFreeze(id);

    await go({ page: "search", table: "orders" });
    await sees(".timeline", "where customer = 1");
    await fits("search");
    const [navigation, text] = [
      await page.locator(".side").boundingBox(),
      await page.locator(".timeline code").first().boundingBox(),
    ];
    expect((navigation!.width * navigation!.height) / (width * 844)).toBeLessThan(0.16);
    expect(text!.width).toBeGreaterThan(300);
    await scene.direct.query("update customers set plan = 'team'; update orders set status = 'paid'");
  });
});
