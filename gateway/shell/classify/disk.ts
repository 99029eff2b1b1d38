import { lstatSync, readdirSync, readFileSync, readlinkSync, type Stats } from "node:fs";
import { dirname, join } from "node:path/posix";
import { checkLimit } from "./limits.ts";
import { hasMarks, hasWildcard, isUnknown, matches, unknown } from "./text.ts";

const MOST_LINKS = 40;
const MOST_FOLDERS = 5000;
/** git keeps no links, and what may reach node_modules has a lower band already. */
const UNSEARCHED = /^(\.git|node_modules)$/;
const LARGEST_CONFIG = 1_000_000;
/** These lead to the hook's own descriptors, not to the command's. */
const PER_PROCESS = /^\/(dev\/(std\w+|fd)|proc\/(self|thread-self))(\/|$)/;

function attempt<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** The file system as it will be at this point of the command: what is there, and what the command has made. */
export class Disk {
  readonly links = new Map<string, string>();
  /** Where a moved or copied tree came from: the links in it came along. */
  readonly origins = new Map<string, string>();
  readonly folders = new Set<string>();
  /** What the command wrote into a file, in case it runs that file later. */
  readonly contents = new Map<string, string>();
  private readonly seen = new Map<string, Stats | undefined>();
  private lookups = 0;

  /** `real` is false for another machine, of whose files nothing is known. */
  constructor(private readonly real = true) {}

  private look<T>(path: string, look: (path: string) => T): T | undefined {
    checkLimit("lookups", ++this.lookups);
    if (!this.real || hasMarks(path) || PER_PROCESS.test(path)) return undefined;
    let copy = this.origins.size > 0 ? path : "/";
    while (copy.length > 1 && !this.origins.has(copy)) copy = dirname(copy);
    const origin = this.origins.get(copy);
    return (origin && attempt(() => look(origin + path.slice(copy.length)))) || attempt(() => look(path));
  }

  stat(path: string): Stats | undefined {
    return this.look(path, (file) => {
      if (!this.seen.has(file)) this.seen.set(file, lstatSync(file, { throwIfNoEntry: false }));
      return this.seen.get(file);
    });
  }

  isFolder(path: string): boolean {
    return this.folders.has(path) || this.stat(path)?.isDirectory() === true;
  }

  names(folder: string): string[] {
    const made = [...this.links.keys(), ...this.origins.keys()].filter(
      (path) => dirname(path) === folder && !hasWildcard(path),
    );
    const present = this.look(folder, (path) => readdirSync(path)) ?? [];
    return [...present, ...made.map((path) => path.slice(path.lastIndexOf("/") + 1))];
  }

  /** The symbolic links in a tree, or undefined if it has too many folders to search. */
  linksBeneath(top: string): string[] | undefined {
    const [folders, links] = [[top], [] as string[]];
    for (const folder of folders) {
      if (folders.length > MOST_FOLDERS) return undefined;
      for (const entry of this.look(folder, (path) => readdirSync(path, { withFileTypes: true })) ?? []) {
        if (entry.isSymbolicLink()) links.push(join(folder, entry.name));
        else if (entry.isDirectory() && !UNSEARCHED.test(entry.name)) folders.push(join(folder, entry.name));
      }
    }
    return links;
  }

  /** A small regular file's text. */
  text(path: string): string | undefined {
    const stats = this.stat(path);
    if (!stats?.isFile() || stats.size > LARGEST_CONFIG) return undefined;
    return this.look(path, (file) => readFileSync(file, "utf8"));
  }

  private linkAt(path: string): string | undefined {
    return (
      this.links.get(path) ??
      (this.stat(path)?.isSymbolicLink() ? this.look(path, (at) => readlinkSync(at)) : undefined)
    );
  }

  /** Every place that an absolute path or pattern may name, walked as the kernel does: `..` applies after a link. */
  resolve(path: string, followLast = true): string[] {
    const found = new Set<string>();
    const walk = (from: string, segments: string[], hops: number): void => {
      let at = from;
      for (const [index, segment] of segments.entries()) {
        if (hasWildcard(segment)) {
          const visible = (name: string) => segment.startsWith(".") || !name.startsWith(".");
          const names = this.names(at).filter((name) => visible(name) && matches(segment, name));
          for (const name of names) walk(at, [name, ...segments.slice(index + 1)], hops);
          if (names.length > 0) return;
        }
        at = join(at, segment);
        const target = followLast || index < segments.length - 1 ? this.linkAt(at) : undefined;
        if (target === undefined) continue;
        if (isUnknown(target) || hops >= MOST_LINKS) return void found.add(unknown(`the target of the link ${at}`));
        const rest = [...target.split("/"), ...segments.slice(index + 1)];
        return walk(target.startsWith("/") ? "/" : dirname(at), rest, hops + 1);
      }
      checkLimit("words", found.add(at).size);
    };
    const segments = path.split("/");
    checkLimit("words", segments.length * 10);
    walk("/", segments, 0);
    return [...found];
  }

  canonical(path: string): string {
    return this.resolve(path)[0] ?? path;
  }
}
