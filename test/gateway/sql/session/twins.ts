import { afterAll, beforeAll, expect } from "vitest";
import { createDatabase, type TestDatabase } from "../../../support/database.ts";
import { startGateway, stateOf, type TestGateway } from "../../../support/gateway.ts";
import { query, WireClient } from "./wire-client.ts";

const SCHEMA = `
  create table item (id int primary key, name text);
  create table part (id int primary key, item int references item deferrable initially deferred);
  create table note (id serial primary key, body text);
  create function add_item(id int) returns int language sql as $$ insert into item values (id, 'added') returning id $$;
  create function vet() returns trigger language plpgsql as $$
    begin
      raise notice 'vetting % for belay and caf%', new.id, chr(233);
      if new.body = 'bad' then raise 'note % is bad', new.id; end if;
      return null;
    end $$;
  create constraint trigger vet after insert on note deferrable initially deferred for each row execute function vet();
  grant all on all tables in schema public to pg_monitor;`;

const ROWS = `
  delete from part; delete from item; delete from note; select setval('note_id_seq', 1, false);
  insert into item values (1, 'one'), (2, 'two'), (3, 'three')`;

/** Without Belay's warnings. Also, a deferred key fails in the proof, before COMMIT can warn that no block is open. */
const comparable = (lines: string[]) =>
  lines.filter(
    (line, at) =>
      !line.startsWith("N 01000 belay: ") && !(line.startsWith("N 25P01") && lines[at + 1]?.startsWith("E 23503")),
  );

/** Two equal databases for one file's tests, one of them behind a gateway. Their scripts change roles and start-up parameters. */
export function twins(env: Record<string, string>) {
  let shop: TestGateway;
  let twin: TestDatabase;
  let clients: WireClient[] = [];
  const connect = (parameters = {}) => Promise.all([shop.url, twin.url].map((url) => WireClient.to(url, parameters)));
  const hangUp = () => clients.splice(0).forEach((client) => client.socket.destroy());

  beforeAll(async () => {
    [shop, twin] = await Promise.all([startGateway(SCHEMA, env, { roles: "superuser" }), createDatabase(SCHEMA)]);
  });
  afterAll(async () => {
    hangUp();
    await Promise.all([shop[Symbol.asyncDispose](), twin[Symbol.asyncDispose]()]);
  });

  /** The script draws the same replies from both and leaves the same rows. */
  return async function expectSameReplies(script: Buffer[]) {
    if (clients.length === 0) clients = await connect();
    await Promise.all([shop.direct.query(ROWS), twin.query(ROWS)]);
    try {
      const [relayed, direct] = await Promise.all(clients.map((client) => client.transcript(script)));
      expect(comparable(relayed)).toEqual(comparable(direct));
      expect(await shop.state()).toEqual(await stateOf(twin));
      await Promise.all(clients.map((client) => client.transcript([query("discard all")])));
    } catch (error) {
      hangUp();
      throw error;
    }
  };
}
