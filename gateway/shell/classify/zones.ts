import { basename, dirname, join } from "node:path/posix";
import type { Disk } from "./disk.ts";
import { BELOW, isWithin, list, STAR } from "./text.ts";
import type { CommandContext } from "./types.ts";

export type Zone = "sink" | "socket" | "device" | "root" | "scratch" | "outside";

const SINKS = /^\/(dev\/(null|zero|full|u?random|tty|std(in|out|err)|fd\/\d+)|proc\/self\/fd\/\d+)$/;
const TEMP_FOLDERS = ["/tmp", "/var/tmp", "/dev/shm"];
const SECRET_NAMES = /\.(key|pem)$|^(gateway\.json|ledger\.sqlite.*|files|dumps)$/;
const HOOK_SETTINGS = list(`.claude/settings.json .claude/settings.local.json .codex/hooks.json .codex/config.toml
  .cursor/hooks.json .gemini/settings.json`);

/** Which side of Belay's reach a resolved path lies on. */
export class Zones {
  readonly root: string;
  private readonly home: string | undefined;
  private readonly temps: string[];
  private readonly own: string[];
  private readonly secrets: string[];

  constructor(
    { root, env, ownPaths, secretPaths = [] }: CommandContext,
    private readonly disk: Disk,
  ) {
    const real = (path?: string) => (path?.startsWith("/") ? disk.canonical(path) : undefined);
    this.root = disk.canonical(root);
    this.home = real(env.HOME);

    const custom = real(env.TMPDIR);
    const isSane = custom && custom !== "/" && custom !== this.home;
    this.temps = [...(isSane ? [custom] : []), ...TEMP_FOLDERS.map((folder) => disk.canonical(folder))];
    // A link to one of Belay's files matters as much as the file. Its own source tree is a project like any other.
    this.own = ownPaths.flatMap((path) => [path, disk.canonical(path)]).filter((path) => !isWithin(path, this.root));
    const inOwn = ownPaths.flatMap((path) => [path, ...disk.names(path).map((name) => join(path, name))]);
    this.secrets = [...secretPaths, ...inOwn.filter((path) => SECRET_NAMES.test(basename(path)))]
      .map((path) => disk.canonical(path))
      .filter((path) => !isWithin(path, this.root) && !this.isTemp(path) && path !== this.home);
  }

  of(path: string): Zone {
    if (SINKS.test(path)) return "sink";
    if (/^\/dev\/(tcp|udp)\//.test(path)) return "socket";
    if (isWithin("/dev", path) && !isWithin("/dev/shm", path)) return "device";
    if (isWithin(this.root, path)) return "root";
    return this.temps.some((temp) => this.isScratchIn(temp, path)) ? "scratch" : "outside";
  }

  isTemp(path: string): boolean {
    return this.temps.includes(path);
  }

  /** A home or a project that lives in the temp folder does not turn its surroundings into scratch. */
  private isScratchIn(temp: string, path: string): boolean {
    if (path === temp || !isWithin(temp, path)) return false;
    const [first = ""] = path.slice(temp.length + 1).split("/");
    if (first === STAR || first === BELOW) return false;
    return ![this.root, this.home].some((kept) => kept && isWithin(join(temp, first), kept));
  }

  /** Belay's files and the hosts' hook settings that are now at or beneath a path. */
  guardedIn(folder: string): string[] {
    const settings = HOOK_SETTINGS.map((file) => join(this.root, file));
    return [...this.own, ...settings].filter((path) => isWithin(folder, path) && this.disk.stat(path));
  }

  /** What a path is to Belay, in words, if changing it would reconfigure or remove Belay. */
  guard(path: string, wholeTree: boolean): string | undefined {
    if (this.own.some((own) => isWithin(own, path))) return "belongs to Belay";
    if (HOOK_SETTINGS.includes(`${basename(dirname(path))}/${basename(path)}`))
      return "holds the agent's hook settings";
    if (!wholeTree) return undefined;
    if (HOOK_SETTINGS.some((file) => dirname(file) === basename(path))) return "holds the agent's hook settings";
    const [inner] = this.of(path) === "outside" ? this.secretsIn(path) : this.guardedIn(path);
    return inner && `holds ${inner}, on which Belay depends`;
  }

  isSecret(path: string): boolean {
    return this.secrets.some((secret) => isWithin(secret, path));
  }

  /** The files with Belay's passwords, keys and images that are now at or beneath a path. */
  secretsIn(folder: string): string[] {
    const isFile = (path: string) => this.disk.stat(path)?.isFile();
    const held = this.secrets.filter((secret) => isWithin(folder, secret));
    const inside = (path: string) => this.disk.names(path).map((name) => join(path, name));
    return [...new Set(held.flatMap((path) => [path, ...inside(path)]))].filter(isFile);
  }
}
