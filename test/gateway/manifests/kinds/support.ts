import { newId } from "../../../../base/ids.ts";
import { createLogger } from "../../../../base/log.ts";
import { openResources } from "../../../../capture/registry.ts";
import { Cleanup } from "../../../../cli/cleanup.ts";
import { Gatekeeper } from "../../../../gateway/path/gatekeeper.ts";
import type { KindDefinition, Prepared, Spec } from "../../../../gateway/manifests/kind.ts";
import { loadPolicy } from "../../../../policy/policy.ts";
import { applyUndo, type UndoOptions } from "../../../../recovery/undo.ts";
import type { TestGateway } from "../../../support/gateway.ts";

/** One kind, driven step by step as a commit drives it, with the undo that the command line has. */
export async function openKind<S extends Spec>(
  definition: KindDefinition<S>,
  shop: TestGateway,
  settings = shop.settings,
) {
  const { ledger, database, run } = shop;
  const cleanup = new Cleanup();
  const parts = { settings, ledger, log: createLogger("silent") };
  const plain = { kind: definition.name } as S;
  const kind = await definition.open(
    { ...parts, database: async () => database, reachable: async () => settings },
    plain,
  );
  cleanup.defer(async () => kind.close?.());
  const policy = { current: loadPolicy(settings) };
  const gatekeeper = new Gatekeeper({ ...parts, policy, onAction() {} }, definition.entry, run);
  const resources = cleanup.closing(openResources({ ledger, settings, databases: database && [database] }));
  const resource = resources.get(definition.resource(plain))!;

  async function recordOf({ spec, effects, evidence }: Prepared<S>) {
    const { hazards, proof = null } = evidence;
    const decision = await gatekeeper.preview({ ...evidence, effects: [] });
    return {
      ...decision,
      statements: [definition.describe(spec)],
      effects,
      hazards: [...hazards],
      proof,
      approval: null,
    };
  }

  return {
    kind,
    gatekeeper,
    resources,
    recordOf,
    outcome: ({ action }: Prepared<S>) => resource.outcomeOf(action, ledger),
    discard: ({ action }: Prepared<S>) => resource.discard?.(action),
    prepare: async (fields: Omit<S, "kind">): Promise<Prepared<S>> => {
      const step = { spec: definition.spec.parse({ kind: definition.name, ...fields }), run, action: newId("act") };
      return JSON.parse(JSON.stringify({ ...step, ...(await kind.prepare(step)) }));
    },
    execute: async (prepared: Prepared<S>, afterNaming = () => {}) => {
      async function recordAs(action: string) {
        prepared.action = action;
        afterNaming();
      }
      await kind.execute(prepared, { gatekeeper, record: await recordOf(prepared), recordAs });
    },
    undo: ({ action }: Prepared<S>, choices: Partial<UndoOptions> = {}) =>
      applyUndo(ledger, resources, { id: action, direction: "undo", onConflict: "abort", ...choices }),
    [Symbol.asyncDispose]: () => cleanup[Symbol.asyncDispose](),
  };
}

export const failures = ({ evidence: { proof, hazards } }: Prepared) => [
  ...hazards.map(({ reason }) => reason),
  ...Object.entries(proof?.obligations ?? { proof: false }).flatMap(([name, holds]) => (holds ? [] : [name])),
];
