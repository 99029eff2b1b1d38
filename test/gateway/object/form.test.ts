import { createHmac, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { createPresignedPost } from "@aws-sdk/s3-presigned-post";
import { expect, onTestFinished, test } from "vitest";
import { launchChromium } from "../../control/console/chromium.ts";
import { sha256 } from "./proxy-scene.ts";
import { GUARANTEE, startObjects } from "./scene.ts";

function formOf(fields, content, filename = "upload.bin") {
  const form = new FormData();
  for (const [name, value] of Object.entries<string>(fields)) form.append(name, value);
  form.append("file", new Blob([content]), filename);
  return form;
}

async function post({ url, fields }, content, { filename, ...changed } = {}) {
  const body = formOf({ ...fields, ...changed }, content, filename);
  const answer = await fetch(url, { method: "POST", body, redirect: "manual" });
  const text = await answer.text();
  return { status: answer.status, headers: answer.headers, text, code: /<Code>(\w+)/.exec(text)?.[1] };
}

test("a form's upload is captured like a PUT, and undone", async () => {
  const s = await startObjects({ env: GUARANTEE });
  await s.seed("in/é $& 1.csv", "old", { ContentType: "text/plain" });
  const before = await s.state();
  const Fields = {
    "Content-Type": "text/csv",
    "x-amz-meta-owner": "ann",
    tagging: "<Tagging><TagSet><Tag><Key>a b</Key><Value>1+2</Value></Tag></TagSet></Tagging>",
  };
  const signed = await createPresignedPost(s.agent, { Bucket: s.Bucket, Key: "in/${filename}", Fields });
  const large = randomBytes(3 * 2 ** 20);
  const first = await post(signed, large, { filename: "é $& 1.csv" });
  expect([first.status, first.headers.get("location")]).toEqual([204, `${signed.url}/in/%C3%A9%20%24%26%201.csv`]);
  expect((await post(signed, "", { filename: "empty" })).status).toBe(204);
  expect(await s.state()).toMatchObject({
    "in/é $& 1.csv": { body: sha256(large), metadata: { owner: "ann" }, tags: { "a b": "1+2" } },
    "in/empty": { body: "", headers: expect.arrayContaining(["text/csv"]) },
  });
  expect(await s.actions()).toHaveLength(2);
  await s.undo();
  expect(await s.state()).toEqual(before);
});

test("a form is answered as it asks, and may be signed with Version 2", async () => {
  const s = await startObjects();
  const sign = (Fields) => createPresignedPost(s.agent, { Bucket: s.Bucket, Key: "a<b", Fields });
  const created = await post(await sign({ success_action_status: "201" }), "1");
  expect([created.status, created.text]).toEqual([201, expect.stringContaining("<Key>a&lt;b</Key>")]);
  const moved = await post(await sign({ success_action_redirect: "https://shop.test/done?x=1" }), "2");
  expect(moved.status).toBe(303);
  const parameters = Object.fromEntries(new URL(moved.headers.get("location")!).searchParams);
  expect(parameters).toEqual({ x: "1", bucket: s.Bucket, key: "a<b", etag: moved.headers.get("etag") });

  const { accessKeyId, secretAccessKey } = await s.agent.config.credentials();
  const expiration = new Date(Date.now() + 60e3);
  const policy = btoa(JSON.stringify({ expiration, conditions: [{ bucket: s.Bucket }, { key: "old" }] }));
  const signature = createHmac("sha1", secretAccessKey).update(policy).digest("base64");
  const legacy = { url: (await sign({})).url, fields: { key: "old", AWSAccessKeyId: accessKeyId, policy, signature } };
  expect((await post(legacy, "3", { signature: "c2ln" })).code).toBe("SignatureDoesNotMatch");
  expect((await post(legacy, "3")).status).toBe(204);
  expect(await s.bodies()).toEqual({ "a<b": "2", old: "3" });
});

test("a form does only what its policy and the rules allow", async () => {
  const s = await startObjects({ rules: () => [{ id: "kept", match: { key: "in/kept" }, verdict: "block" }] });
  const Conditions = [
    ["content-length-range", 2, 100_000],
    ["starts-with", "$Content-Type", "image/"],
  ];
  const terms = { Bucket: s.Bucket, Key: "in/${filename}", Conditions, Fields: { "Content-Type": "image/png" } };
  const signed = await createPresignedPost(s.agent, terms);
  const refusals = {
    'key to start with "in/"': await post(signed, "ab", { key: "out" }),
    "content-type to start with": await post(signed, "ab", { "Content-Type": "image/png, text/html" }),
    "no condition for: acl": await post(signed, "ab", { acl: "public-read" }),
    "bucket to be": await post({ ...signed, url: signed.url.replace(s.Bucket, s.vault) }, "ab"),
    "given twice": await post(signed, "ab", { KEY: "in/other" }),
    "another key": await post(signed, "ab", { key: "in/../out" }),
    "rule kept": await post(signed, "ab", { filename: "kept" }),
    "has expired": await post(await createPresignedPost(s.agent, { ...terms, Expires: -5 }), "ab"),
    "needs a policy": await post({ ...signed, fields: { key: "in/a" } }, "ab"),
    'named "key"': await post(await createPresignedPost(s.agent, { Bucket: s.Bucket, Key: "${filename}" }), "", {
      key: "",
    }),
    SignatureDoesNotMatch: await post(signed, "ab", { Policy: btoa(`${atob(signed.fields.Policy)} `) }),
    EntityTooSmall: await post(signed, "a"),
    EntityTooLarge: await post(signed, randomBytes(2 ** 21)),
    MaxPostPreDataLengthExceeded: await post(signed, "ab", { "x-ignore-me": "x".repeat(30_000) }),
  };
  for (const [words, { text }] of Object.entries(refusals)) expect(text).toContain(words);

  const whole = new Response(formOf(signed.fields, "a file that is cut off"));
  const cutOff = (await whole.text()).split(" off")[0];
  for (const type of [whole.headers.get("content-type")!, "multipart/form-data"]) {
    const answer = await fetch(signed.url, { method: "POST", headers: { "content-type": type }, body: cutOff });
    expect(await answer.text()).toContain("MalformedPOSTRequest");
  }
  expect(await s.state()).toEqual({});
});

test("a page's script uploads with progress, and reads the answer", async () => {
  const s = await startObjects({ env: GUARANTEE });
  const site = createServer((_, outgoing) => outgoing.end("shop")).listen(0, "127.0.0.1");
  const browser = await launchChromium();
  onTestFinished(async () => {
    await browser.close();
    site.close();
  });
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  const upload = ({ url, fields }) =>
    new Promise((resolve) => {
      const form = new FormData();
      for (const [name, value] of Object.entries<string>(fields)) form.append(name, value);
      form.append("file", new File(["hello"], "größe.txt"));
      const request = new XMLHttpRequest();
      // A listener here makes the browser ask first.
      request.upload.addEventListener("progress", () => {});
      request.addEventListener("loadend", () => resolve([request.status, request.getResponseHeader("etag")]));
      request.open("POST", url);
      request.send(form);
    });
  const signed = await createPresignedPost(s.agent, { Bucket: s.Bucket, Key: "${filename}" });
  expect(await page.evaluate(upload, signed)).toEqual([204, '"5d41402abc4b2a76b9719d911017c592"']);
  expect(await s.bodies()).toEqual({ "größe.txt": "hello" });
});
