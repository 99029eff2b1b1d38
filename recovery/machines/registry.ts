import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { messageOf, UsageError } from "../../base/errors.ts";
import { readTextFile } from "../../base/text-file.ts";
import { RESOURCE_TYPES } from "../../capture/registry.ts";
import type { Operation } from "../../ledger/recovery/machines.ts";
import { ACTION_KINDS, eachAction, eachTransition, eventName, type Fault, identifier, type Machine } from "./format.ts";
import { type Guard, GUARDS } from "./guards.ts";
import { type Handler, HANDLERS } from "./handlers.ts";
import { describeFault, faultsOf, InvalidMachine, type MachineFile, machineFileAt, readMachine } from "./read.ts";
import { webhookHandler } from "./webhook.ts";

export const PRESETS = join(dirname(createRequire(import.meta.url).resolve("belay/package.json")), "presets/machines");

const SHIPPED = RESOURCE_TYPES.flatMap(({ entry, machine }) => (entry && machine ? [{ entry, ...machine }] : []));

const builtIn = <Value>(all: Record<string, Value>) => z.enum(Object.keys(all)).transform((name) => all[name] as Value);

const webhook = z
  .strictObject({ kind: z.enum(ACTION_KINDS), webhook: z.url({ protocol: /^https?$/ }) })
  .transform(({ kind, webhook: url }) => webhookHandler(kind, url));

const handler = z.union([builtIn<Handler>(HANDLERS), webhook], {
  error: 'must be the name of a built-in handler, or {"kind", "webhook"} with an http or https URL',
});

const registryShape = z.strictObject({
  version: z.literal(1).optional(),
  machines: z.array(z.string()).default([]),
  tools: z.record(identifier, z.string()).default({}),
  guards: z.record(identifier, builtIn<Guard>(GUARDS)).default({}),
  handlers: z.record(identifier, handler).default({}),
  events: z.record(eventName, eventName).default({}),
});

function readRegistry(file: string | undefined): z.infer<typeof registryShape> {
  if (file === undefined) return registryShape.parse({});
  const text = readTextFile("the registry of machines", file);
  try {
    const shaped = registryShape.safeParse(JSON.parse(text), { reportInput: true });
    if (shaped.success) return shaped.data;
    throw new Error(shaped.error.issues.flatMap(faultsOf).map(describeFault).join("; "));
  } catch (error) {
    throw new UsageError(`The registry of machines ${file} is not valid: ${messageOf(error)}`);
  }
}

const pathsOf = (file: string | undefined, machines: string[]) =>
  machines.map((path) => resolve(dirname(file ?? "."), path));

/** The registry, and the machines that it lists. */
export const registryFiles = (file: string | undefined): string[] =>
  file === undefined ? [] : [file, ...pathsOf(file, readRegistry(file).machines).map(machineFileAt)];

/** What the administrator lets machines name, and which machines govern. */
export class Registry {
  readonly guards: ReadonlyMap<string, Guard>;
  readonly handlers: ReadonlyMap<string, Handler>;
  readonly #tools: ReadonlyMap<string, string>;
  readonly #events: Record<string, string>;
  readonly #paths: string[];
  #governors: Map<string, Machine> | undefined;

  constructor(file?: string) {
    const { machines, tools, guards, handlers, events } = readRegistry(file);
    this.guards = new Map(Object.entries({ ...guards, ...GUARDS }));
    this.handlers = new Map(Object.entries({ ...handlers, ...HANDLERS }));
    this.#tools = new Map([
      ...Object.entries(tools).map(([id, name]) => [id, `tool ${name}`] as const),
      ...SHIPPED.map(({ tool, entry }) => [tool, entry] as const),
    ]);
    this.#events = events;
    this.#paths = pathsOf(file, machines);
  }

  /** Belay's name for one of a machine's events. */
  meaningOf(event: string): string {
    return this.#events[event] ?? event;
  }

  *unregistered(machine: Machine): Generator<Fault> {
    for (const [index, tool] of machine.applies_to.tools.entries())
      if (!this.#tools.has(tool))
        yield { path: ["applies_to", "tools", index], cause: `the tool "${tool}" is not in the registry` };
    for (const { guard, path } of eachTransition(machine))
      if (guard && !this.guards.has(guard))
        yield { path: [...path, "guard"], cause: `the guard "${guard}" is not in the registry` };
    for (const { kind, capability, path } of eachAction(machine)) {
      const its = this.handlers.get(capability)?.kind;
      const fault = its ? `is of the kind ${its}, not ${kind}` : "is not in the registry";
      if (its !== kind) yield { path: [...path, "capability"], cause: `the handler "${capability}" ${fault}` };
    }
  }

  admit({ file, machine, locate }: MachineFile): Machine {
    const problems = locate(this.unregistered(machine));
    if (problems.length > 0) throw new InvalidMachine(file, problems);
    return machine;
  }

  /** Reads the machines, once. The administrator's take the place of the defaults. */
  load(): ReadonlyMap<string, Machine> {
    return (this.#governors ??= new Map([
      ...this.#byTool(SHIPPED.map(({ preset }) => join(PRESETS, preset))),
      ...this.#byTool(this.#paths),
    ]));
  }

  machineFor({ entry, keys }: Operation): Machine {
    const machine = (keys.tool !== undefined && this.load().get(`tool ${keys.tool}`)) || this.load().get(entry);
    if (!machine) throw new Error(`no machine governs the entry ${entry}`);
    return machine;
  }

  #byTool(paths: string[]): Map<string, Machine> {
    const governors = new Map<string, Machine>();
    for (const machine of paths.map((path) => this.admit(readMachine(path)))) {
      for (const tool of machine.applies_to.tools) {
        const governed = this.#tools.get(tool) ?? tool;
        const rival = governors.get(governed);
        if (rival) throw new UsageError(`The machines ${rival.name} and ${machine.name} both apply to ${tool}.`);
        governors.set(governed, machine);
      }
    }
    return governors;
  }
}
