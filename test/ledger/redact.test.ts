import fc from "fast-check";
import { expect, test } from "vitest";
import { redactPreview } from "../../ledger/actions/redact.ts";
import { startShop } from "../gateway/path/held.ts";

const redact = (entry, text, parameters = []) =>
  redactPreview(entry, { statements: [{ text, parameters }] }).statements[0];

const SECRETS = {
  sql: [
    "create role a login password '§'",
    "ALTER USER a WITH ENCRYPTED PASSWORD /* new */ E'§'",
    "create user mapping for a server s options (user 'a', password '§')",
    "insert into users values (1, crypt('§', gen_salt('bf')))",
    "update users set password = '§' where id = 1",
    "update users set pw = md5('§')",
    "do $$ declare x text := '§'; begin execute format('create role a password %L', x); end $$",
    "do $$ begin execute 'alter role a password ' || quote_literal('§'); end $$",
    "select pgp_sym_encrypt(card, '§')",
    "create subscription s connection 'host=db password=§' publication p",
    "select dblink_connect('postgres://a:§@db/shop')",
    "do $$ begin execute 'create role a password ''§'''; end $$",
  ],
  shell: [
    "psql postgresql://a:§@db/shop -c 'select 1'",
    "mysql -uroot -p§ shop",
    "curl -su a:§ https://example.com",
    "curl -H 'Authorization: Bearer §' https://example.com",
    "PGPASSWORD=§ psql; export API_TOKEN='§'",
    "docker login --password § -u a",
    "DB_PASS=§ ./migrate",
    "echo § | docker login -u a --password-stdin",
    "htpasswd -b .htpasswd bob §",
    "redis-cli -a § ping",
    `psql -c "alter role a password '§'"`,
    `bash -c 'sshpass -p § ssh host'`,
  ],
  mcp: ['login {"user":"a","password":"§"}', `query {"sql":"create role a password '§'"}`],
};

test.each(Object.entries(SECRETS).flatMap(([entry, texts]) => texts.map((text) => [entry, text])))(
  "%s: %s",
  (entry, text) => {
    const check = (secret) => {
      const redacted = redact(entry, text.replaceAll("§", `zq${secret}`)).text;
      expect(redacted).not.toContain("zq");
      expect(redacted).toContain("[secret]");
      expect(redacted.slice(0, 5)).toBe(text.slice(0, 5));
    };
    fc.assert(fc.property(fc.stringMatching(/^[\w!%^*+.-]{1,12}$/), check), { seed: 1, numRuns: 20 });
  },
);

test.each([
  ["sql", "select password from users where name = 'password'"],
  ["sql", "insert into note values ('reset your password soon')"],
  ["sql", "update exam set passed = 'yes', bypass = 'no'"],
  ["shell", "mkdir -p build && ssh -p 22 host && docker run -p 80:80 image"],
  ["shell", "TOKEN=$(rm -r data) make"],
])("%s that holds no secret, or code, stays as it is: %s", (entry, text) =>
  expect(redact(entry, text).text).toBe(text),
);

test("a parameter in a password's place goes too", () => {
  expect(redact("sql", "update users set hash = crypt($1, salt) where id = $2", ["hunter2", "7"]).parameters).toEqual([
    "[secret]",
    "7",
  ]);
});

test("no record holds the password, and an approval still binds it", async () => {
  await using shop = await startShop({ setup: "create table login (password text); insert into login values ('')" });
  const statement = (secret) => `select move('tickets', 5) from login where password = '${secret}'`;
  const id = await shop.approved(statement("hunter2"));
  expect(await shop.held(statement("hunter3"))).not.toBe(id);
  await shop.agent.query(statement("hunter2"));
  await shop.agent.query("delete from login where password = 'hunter2' or password = ''");
  const stored = [
    await shop.actions(),
    await shop.ledger.approval(id),
    await shop.direct.query("select * from belay.action"),
  ];
  expect(JSON.stringify(stored)).toContain("[secret]");
  expect(JSON.stringify(stored)).not.toContain("hunter");
});
