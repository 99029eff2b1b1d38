import { createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { createLogger } from "../../base/log.ts";
import { notify, retryNotifications } from "../../recovery/notifications.ts";
import { bothStores } from "../ledger/stores.ts";
import { startReceiver } from "../support/receiver.ts";

const log = createLogger("silent");

describe.each(bothStores())("in $store", ({ place }) => {
  test("one that is not taken outlives its process, is sent again by one gateway alone, and is signed", async () => {
    const { open, direct } = await place();
    const { url, received } = await startReceiver([503]);
    const settings = {
      notifyUrl: url,
      notifySecret: "whsec_c2VjcmV0",
      consoleUrl: "https://belay.example/console/",
      httpPort: 0,
    };
    const first = await open();
    const { id: run } = (await first.startRun({ name: "shipper @here evil.example" })).run;
    const event = { event: "hold", run, text: `Run ${run}: table <!channel> & <https://evil.example|this>` };
    expect(await notify({ settings, ledger: first, log }, event, { approval: "apr_1" })).toBe(false);
    await first.close();

    const parts = { settings, ledger: await open(), log };
    await expect
      .poll(() => Promise.all([retryNotifications(parts), retryNotifications(parts)]).then(() => received.length))
      .toBe(2);
    const { headers, body } = received[1]!;
    const link = "https://belay.example/console/#approval=apr_1";
    expect(JSON.parse(body.toString())).toEqual({
      event: "hold",
      link,
      run,
      runName: "shipper @here evil.example",
      text: `Run "shipper here evil example" (${run}): table &lt;!channel&gt; &amp; &lt;https://evil.example|this&gt;\n${link}`,
    });
    expect(headers["webhook-id"]).toBe(received[0]!.headers["webhook-id"]);
    const signed = [headers["webhook-id"], headers["webhook-timestamp"], body].join(".");
    expect(headers["webhook-signature"]).toBe(`v1,${createHmac("sha256", "secret").update(signed).digest("base64")}`);

    await expect.poll(() => direct("select id from notification")).toEqual([]);
    expect(received).toHaveLength(2);
  });

  test("after a day it is given up", async () => {
    const ledger = await (await place()).open();
    const { url, received } = await startReceiver();
    const at = new Date(Date.now() - 86_401e3).toISOString();
    await ledger.notifications.add({ id: "old", at, dueAt: at, attempts: 150, body: "{}" });
    await retryNotifications({ settings: { notifyUrl: url, httpPort: 0 }, ledger, log });
    expect([await ledger.notifications.due(1), received]).toEqual([[], []]);
  });
});
