import { mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, sep } from "node:path";
import { configFolder } from "../../base/key-file.ts";
import { shellWord } from "../../base/text.ts";
import type { Environment } from "../../base/variables.ts";
import { confine } from "../../gateway/shell/confinement.ts";
import { Notes } from "../../gateway/shell/notes.ts";
import { isWithin, realPath } from "../../gateway/shell/paths.ts";
import { registryFiles } from "../../recovery/machines/registry.ts";
import { Cleanup } from "../cleanup.ts";
import { installation } from "../../gateway/shell/installation.ts";
import { warn } from "../output.ts";
import type { Stack } from "../protect/stack.ts";
import type { Endpoints } from "../run-environment.ts";
import { findBubblewrap, runBubblewrap } from "../../sandbox/bubblewrap.ts";
import { guardHostSettings } from "./host-settings.ts";
import { mountArguments } from "../../sandbox/mounts.ts";
import { openNetwork, SOCKETS_INSIDE } from "./network.ts";
import { hiddenPaths, withoutLogins } from "./secrets.ts";
import type { SandboxSettings } from "./settings.ts";

/** Where most sockets lie, and where programs expect to write. */
const SCRATCH = ["/tmp", "/var/tmp", "/run"];

export interface Launch {
  run: string;
  command: string[];
  /** The command's environment so far, and the run's variables for the addresses that it will have. */
  inherited: Environment;
  variablesFor: (endpoints: Endpoints) => Environment;
  json: boolean;
  /** Called while the run still counts as sandboxed, whether or not the command started. */
  onExit: () => Promise<void>;
}

/** Belay and Node have to be seen inside, even from a temp folder, and the run must not change the code that guards it. */
function ownPrograms(writable: string[]): string[] {
  const code = installation();
  const withLibraries =
    code.split(`${sep}node_modules${sep}`)[0] === code ? dirname(code) : code.replace(/(?<=node_modules).*/s, "");
  const isOpen = writable.some((folder) => isWithin(folder, withLibraries));
  return [code, process.execPath, ...(isOpen ? [] : [withLibraries])];
}

/** A key that is made while the run goes on must land in a folder that is already hidden. */
function prepareConfigFolder(): void {
  try {
    mkdirSync(configFolder(), { recursive: true, mode: 0o700 });
  } catch {
    // Then no key can be made there either.
  }
}

export class Sandbox {
  readonly #bubblewrap: string;

  /** Throws if bubblewrap cannot run. */
  constructor(private readonly options: SandboxSettings) {
    this.#bubblewrap = findBubblewrap(options.root);
  }

  get summary(): string {
    const { root, writable, hosts } = this.options;
    const reach =
      hosts.length > 0
        ? `the gateway and ${[...new Set(hosts.map(({ host }) => host))].join(", ")}`
        : "only the gateway";
    return `The sandbox can write to ${[root, ...writable].join(", ")}, and reach ${reach}.`;
  }

  /** Gives the command's exit status. */
  async execute({ settings, endpoints, secrets, hooks }: Stack, launch: Launch): Promise<number> {
    const { root, hosts } = this.options;
    const writable = [root, ...this.options.writable];
    await using cleanup = new Cleanup();
    const hostSettings = guardHostSettings(root, this.options.writable);
    // To remove a blank would also lift another sandbox's guard on it.
    cleanup.defer(() => Notes.hasSandbox(settings.home) || hostSettings.clear());
    prepareConfigFolder();

    const guarded = [
      settings.policyFile,
      settings.capabilitiesFile,
      settings.toolsFile,
      ...registryFiles(settings.machinesFile),
    ].filter((file) => file !== undefined);
    const readOnly = [...guarded, ...hostSettings.paths];
    const unchangeable = [...readOnly, ...ownPrograms(writable)];
    const hidden = hiddenPaths(this.options, settings, secrets.values);
    const withheld = [...unchangeable, ...hidden].map(realPath).filter((path) => isWithin(root, path));
    const hasOpenings = hosts.length + this.options.writable.length > 0;
    cleanup.defer(confine(settings.home, launch.run, root, hasOpenings, withheld, this.options.writable));
    cleanup.defer(launch.onExit);
    for (const path of [settings.home, ...readOnly])
      if (realPath(path) !== path && writable.some((folder) => isWithin(folder, path)))
        warn(`${path} is reached through a link, which the sandboxed command could replace.`);
    const mounts = mountArguments({
      writable,
      scratch: [...SCRATCH, tmpdir()],
      readOnly: unchangeable,
      hidden,
    });

    const network = await openNetwork(cleanup, hosts, settings, endpoints);
    const env = {
      ...withoutLogins(launch.inherited),
      ...launch.variablesFor(network.endpoints),
      ...network.env,
      BELAY_SANDBOX_ROOT: root,
    };
    const inside = [
      process.execPath,
      join(import.meta.dirname, "../../sandbox/inside.js"),
      JSON.stringify(network.bridges),
    ];
    const words = [...mounts, "--ro-bind", network.folder, SOCKETS_INSIDE, "--chdir", root, "--", ...inside];
    cleanup.defer(
      await hooks.saveThroughout(launch.run, launch.command.map(shellWord).join(" "), { root, hasOpenings }),
    );
    const status = await runBubblewrap(this.#bubblewrap, [...words, ...launch.command], env, launch.json);
    for (const reason of network.refusals) warn(`The sandbox refused a connection: ${reason}.`);
    return status;
  }
}
