import fc from "fast-check";
import { expect, test } from "vitest";
import { describeBackend, parseBackendUrl } from "../../../../base/backend.ts";
import { UsageError } from "../../../../base/errors.ts";

const parse = (url: string) => parseBackendUrl(url, "BELAY_ADMIN_URL");

test.each([
  ["postgres://app@db", { host: "db", port: 5432, database: "app", password: "", sslmode: "prefer" }],
  ["postgresql://a%40b:p%2F+:?#@db:6000/my%20shop", { user: "a@b", password: "p/+:?#", database: "my shop" }],
  ["postgresql://app@[::1]:6000/shop", { host: "::1", port: 6000 }],
  ["postgresql://app@/shop?host=/run/pg&sslmode=require", { host: "/run/pg", tls: undefined }],
  ["postgresql://app@%2Frun%2Fpg:6000/shop", { host: "/run/pg", port: 6000 }],
  ["postgresql://a:b@c:1/d?user=e&password=f&port=2&dbname=g", { user: "e", password: "f", port: 2, database: "g" }],
  ["postgresql://app@db/shop?options=-c%20work_mem%3D7MB", { options: "-c work_mem=7MB" }],
  ["postgresql://app@db/shop?connect_timeout=3&ssl=true", { connectTimeoutMs: 3000, sslmode: "require" }],
  ["postgresql://app@db/shop?sslmode=verify-full", { sslmode: "verify-full", tls: { rejectUnauthorized: true } }],
  ["postgresql://app@db/shop?schema=public&connection_limit=1&pool_timeout=0", { options: undefined }],
  ["postgresql://app@db/shop?schema=My%20App", { options: String.raw`-c search_path="My\ App"` }],
  ["postgresql://app@db/shop?sslmode=require&sslaccept=strict", { sslmode: "verify-full" }],
  ["postgresql+psycopg://app@db/shop?sslmode=verify-full&ssl=true", { host: "db", sslmode: "verify-full" }],
  ["postgresql://app@db/shop?sslrootcert=system", { sslmode: "verify-full", tls: { rejectUnauthorized: true } }],
])("%s is read as libpq reads it", (url, expected) => {
  expect(parse(url)).toMatchObject(expected);
});

test.each([
  ["mysql://app:hunter2@db/shop", "must look like postgresql://"],
  ["postgresql://app:hunter2@/shop", "names no host"],
  ["postgresql://app:hunter2@a,b/shop", "several hosts"],
  ["postgresql://app:hunter2@[::1/shop", "IPv6"],
  ["postgresql://app:hunter2@db:70000/shop", "between 1 and 65535"],
  ["postgresql://app:hunter2", "port must be a whole number"],
  ["postgresql://app:x@hunter2@db/shop", "%40"],
  ["postgresql://app:x/hunter2@db/shop", "%2F"],
  ["postgresql://app:1/?hunter2=@db/shop", "one of its parameters is not supported"],
  ["postgresql://app@db/shop?password=x&hunter2", 'one of its parameters has no "="'],
  ["postgresql://app:hunter2%zz@db/shop", "percent-encoding"],
  ["postgresql://app:hunter2%00@db/shop", "%00"],
  ["postgresql://app:hunter2@db/shop?sslmod=require", '"sslmod" is not supported'],
  ["postgresql://app:hunter2@db/shop?sslmode=yes", "disable, allow, prefer, require, verify-ca, verify-full"],
  ["postgresql://app:hunter2@db/shop?gssencmode=require", "gssencmode must be one of"],
  ["postgresql://app:hunter2@db/shop?sslmode=verify-ca", "needs sslrootcert"],
  ["postgresql://app:hunter2@db/shop?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"],
  ["postgresql://app:hunter2@db/shop?sslrootcert=missing.crt", "sslrootcert cannot be read"],
  ["postgresql://app:hunter2@db/shop?sslrootcert=package.json", "holds no PEM certificate"],
  ["postgresql://app:hunter2@db/shop?sslcert=package.json", "given together"],
  ["postgresql://app:hunter2@db/shop?sslcert=package.json&sslkey=package.json", "sslcert and sslkey cannot be used"],
])("%s is refused by the setting's name, without the password", (url, cause) => {
  expect(() => parse(url)).toThrow(UsageError);
  expect(() => parse(url)).toThrow(cause);
  expect(() => parse(url)).toThrow(/^BELAY_ADMIN_URL cannot be used: (?!.*hunter2)/);
});

test("any password survives percent-encoding", () => {
  const passwords = fc.string({ unit: "grapheme" }).filter((text) => !text.includes("\0"));
  const survives = fc.property(passwords, (password) => {
    expect(parse(`postgresql://app:${encodeURIComponent(password)}@db/shop?sslmode=disable`).password).toBe(password);
  });
  fc.assert(survives, { seed: 1 });
});

test("a description leaves the password out", () => {
  expect(describeBackend(parse("postgresql://app:hunter2@[::1]/shop"))).toBe("app@[::1]:5432/shop");
});
