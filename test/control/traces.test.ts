import { expect, test } from "vitest";
import { commandLine, query } from "../cli/belay.ts";
import { createHostedDatabase } from "../support/database.ts";
import { startReceiver } from "../support/receiver.ts";

const SETUP = "create table people (id int primary key, name text); insert into people values (1, 'a'), (2, 'b')";

test("each action is a span with its stages and verdict, and none of its data; a hold's link is retried by the gateway", async () => {
  await using direct = await createHostedDatabase(SETUP);
  const [collector, chat] = [await startReceiver(), await startReceiver([500])];
  const belay = commandLine({
    BELAY_BACKEND_URL: direct.owner.url,
    BELAY_GATE: "guarantee",
    BELAY_NOTIFY_URL: chat.url,
    BELAY_PUBLIC_URL: "https://ops.example/belay/",
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_EXPORTER_OTLP_HEADERS: "x-team=ops",
    OTEL_SERVICE_NAME: "staging-belay",
  });
  const gateway = await belay.protect();
  const { id, env } = await belay.json("run", "start");
  const rolledBack = "begin; insert into people values (3, 'c'); rollback; select count(*) from people";
  await query(env.DATABASE_URL, `${rolledBack}; update people set name = 'Zelda' where id = 1`);
  await expect(query(env.DATABASE_URL, "grant select on people to public")).rejects.toThrow("held");
  const hook = await fetch(`${new URL(env.BELAY_GATEWAY_URL).origin}/v1/hooks`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      authorization: `Basic ${btoa(`${id}:${new URL(env.DATABASE_URL).password}`)}`,
    },
    body: JSON.stringify({
      host: "claude",
      conversation: "c",
      event: "missed",
      text: "touch Zelda",
      cause: "a timeout",
    }),
  });
  expect(hook.status).toBe(200);
  await expect.poll(chat.bodies).toHaveLength(2);
  expect(chat.bodies()[1].link).toMatch(/^https:\/\/ops\.example\/belay\/console\/#approval=apr_\w+$/);
  await gateway.stop();

  expect(collector.received[0]).toMatchObject({ path: "/v1/traces", headers: { "x-team": "ops" } });
  const exported = collector.bodies().flatMap(({ resourceSpans }) => resourceSpans);
  expect(JSON.stringify(exported)).toContain("staging-belay");
  expect(JSON.stringify(exported)).not.toMatch(/Zelda|people/);
  const spans = exported.flatMap(({ scopeSpans }) => scopeSpans[0].spans);
  const actions = spans
    .filter(({ parentSpanId }) => !parentSpanId)
    .map(({ name, spanId, attributes }) => ({
      name,
      ...Object.fromEntries(attributes.map(({ key, value }) => [key, value.stringValue])),
      stages: spans.filter(({ parentSpanId }) => parentSpanId === spanId).map((stage) => stage.name),
    }));
  expect(actions).toMatchObject([
    {
      name: "sql action",
      "belay.run": id,
      "belay.verdict": "allow",
      "belay.band": "automatic",
      stages: ["classify", "proof"],
    },
    { name: "sql action", "belay.verdict": "hold", stages: expect.arrayContaining(["classify"]) },
    { name: "shell action", stages: ["record"] },
  ]);
});

test("without an endpoint, OpenTelemetry's SDK is not loaded", async () => {
  await using direct = await createHostedDatabase(SETUP);
  const belay = commandLine({ BELAY_BACKEND_URL: direct.owner.url, NODE_DEBUG: "esm,module" });
  const gateway = await belay.protect();
  const { stderr } = await gateway.stop();
  expect(stderr).toContain("node_modules/@opentelemetry/api/");
  expect(stderr).not.toContain("@opentelemetry/sdk");
});
