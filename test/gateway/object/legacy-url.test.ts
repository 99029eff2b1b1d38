import { createHmac } from "node:crypto";
import { expect, test } from "vitest";
import { startProxy } from "./proxy-scene.ts";

async function start() {
  const scene = await startProxy();
  /** `signed` is the string to sign, with EXPIRES in the place of the time. */
  function url(target, signed, seconds = 60) {
    const Expires = String(Math.floor(Date.now() / 1000) + seconds);
    const hmac = createHmac("sha1", scene.access.secretAccessKey).update(signed.replace("EXPIRES", Expires));
    const query = new URLSearchParams({ AWSAccessKeyId: scene.run, Signature: hmac.digest("base64"), Expires });
    return `${target}${target.includes("?") ? "&" : "?"}${query.toString()}`;
  }
  return { ...scene, url, path: `/${scene.Bucket}/a%20b%2B%C3%A9` };
}

test("a URL that is presigned with Version 2 uploads and downloads", async () => {
  const { raw, url, path, Bucket, stored } = await start();
  const upload = url(
    `${path}?content-type=text%2Fcsv&x-amz-meta-by=a%20b`,
    `PUT\n\ntext/csv\nEXPIRES\nx-amz-meta-by:a b\n${path}`,
  );
  expect((await raw.send("PUT", upload, {}, "presigned")).status).toBe(200);
  expect(String(await stored("a b+é"))).toBe("presigned");

  const download = url(`${path}?response-cache-control=a%20b`, `GET\n\n\nEXPIRES\n${path}?response-cache-control=a b`);
  const headers = { "content-type": "text/csv", "x-amz-meta-by": "a b", "cache-control": "a b" };
  expect(await raw.send("GET", download)).toMatchObject({ text: "presigned", headers });
  const hosted = await raw.send("GET", download.slice(Bucket.length + 1), { host: `${Bucket}.localhost` });
  expect(hosted.text).toBe("presigned");
});

test("it does nothing but what was signed, and only until it expires", async () => {
  const { raw, url, path, seen, ledger, run } = await start();
  const put = (seconds?) => url(path, `PUT\n\n\nEXPIRES\n${path}`, seconds);
  const refusal = async (method, target, headers = {}) => (await raw.send(method, target, headers)).text;
  expect(await refusal("DELETE", put())).toContain("SignatureDoesNotMatch");
  expect(await refusal("PUT", put().replace("a%20b", "other"))).toContain("SignatureDoesNotMatch");
  expect(await refusal("PUT", `${put()}&tagging`)).toContain("SignatureDoesNotMatch");
  expect(await refusal("PUT", `${put()}&x-amz-acl=public-read`)).toContain("SignatureDoesNotMatch");
  expect(await refusal("PUT", put(), { "x-amz-copy-source": "other/k" })).toContain("SignatureDoesNotMatch");
  expect(await refusal("PUT", `${put()}&x-amz-Acl=a`, { "x-amz-acl": "b" })).toContain("another in a header");
  expect(await refusal("PUT", `${put()}&x-amz-meta-a=%0A`)).toContain("no header can");
  expect(await refusal("PUT", `${put()}&legal-hold`)).toContain("does not cover the parameter");
  expect(await refusal("PUT", put(-2))).toContain("has expired");
  expect(await refusal("PUT", put(8 * 86_400))).toContain("at most 7 days");
  await ledger.revokeRun(run);
  expect(await refusal("PUT", put())).toContain("was revoked");
  expect(seen).toEqual([]);
});
