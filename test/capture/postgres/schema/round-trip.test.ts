import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { CLINIC, STRICT, UNDOABLE } from "./cases.ts";

const FOR_SUPERUSERS = /^(owners|move an extension|.*triggers (switched )?off.*)$/;

test.for(UNDOABLE)(
  "%s: commits under guarantee, and undo and redo are exact",
  async ([name, queries, setup = CLINIC]) => {
    await using clinic = await startGateway(setup, STRICT, {
      roles: FOR_SUPERUSERS.test(name) ? "superuser" : "owner",
    });
    await clinic.allowSilencing();
    const before = await wholeDatabase(clinic.direct);
    for (const query of queries) await clinic.agent.query(query);
    const after = await wholeDatabase(clinic.direct);
    expect(after).not.toEqual(before);
    expect((await clinic.actions()).filter(({ band }) => band !== "automatic")).toEqual([]);
    expect((await clinic.planUndo({ exact: true })).conflicts).toEqual([]);

    for (const [direction, wanted] of [
      ["undo", before],
      ["redo", after],
      ["undo", before],
    ] as const) {
      expect((await clinic.undo({ direction, exact: true })).conflicts, direction).toEqual([]);
      expect(await wholeDatabase(clinic.direct), direction).toEqual(wanted);
    }
  },
);
