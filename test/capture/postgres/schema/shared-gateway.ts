import { afterAll, beforeAll } from "vitest";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { STRICT } from "./cases.ts";

const EMPTY = `
  set client_min_messages = error;
  do $$ declare name text; begin
    for name in select pubname from pg_publication loop execute format('drop publication %I', name); end loop;
    for name in select nspname from pg_namespace where nspname !~ '^(pg_|belay$|information_schema$)' loop
      execute format('drop schema %I cascade', name);
    end loop;
  end $$;
  create schema public authorization pg_database_owner`;

/** One gateway for a file's tests. The result empties its database, runs `setup` there as the owner, and starts a run. */
export function sharedGateway(roles: "owner" | "superuser" = "owner", env: Record<string, string> = STRICT) {
  let scene: TestGateway;
  beforeAll(async () => void (scene = await startGateway("", env, { roles })));
  afterAll(() => scene[Symbol.asyncDispose]());
  return async (setup: string) => {
    await scene.direct.query(EMPTY);
    await scene.asOwner(setup);
    await scene.database.arm();
    return { ...scene, ...(await scene.newRun()) };
  };
}
