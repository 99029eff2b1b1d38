import { UsageError } from "../../../base/errors.ts";
import { enclosingRepository } from "../../../capture/files/git/layout.ts";
import { readManifest } from "../../manifest-file.ts";
import { openDesk } from "../../manifests.ts";
import { report } from "../../output.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { manifestLines } from "../../views/manifest.ts";

interface Options extends GlobalOptions {
  delete?: string[];
  sql?: string;
  sqlite?: string;
  gitReset?: string;
  deleteObject?: string[];
  dropDatabase?: string;
  run?: string;
}

function objectAt(url: string) {
  const [, bucket, key] = /^s3:\/\/([^/]+)\/(.+)$/s.exec(url) ?? [];
  if (key === undefined) throw new UsageError(`${url} is not of the form s3://BUCKET/KEY.`);
  return { kind: "object", bucket, key };
}

function flaggedEffects({ sql, sqlite, gitReset, dropDatabase, ...options }: Options): object[] {
  if (sqlite !== undefined && sql === undefined) throw new UsageError("--sqlite needs the statements, as --sql.");
  const top = () => enclosingRepository(process.cwd())?.top ?? ".";
  const groups = [
    (options.delete ?? []).map((path) => ({ kind: "delete-file", path })),
    (options.deleteObject ?? []).map(objectAt),
    sql === undefined ? [] : [sqlite === undefined ? { kind: "postgres", sql } : { kind: "sqlite", path: sqlite, sql }],
    gitReset === undefined ? [] : [{ kind: "git-reset", path: top(), to: gitReset }],
    dropDatabase === undefined ? [] : [{ kind: "drop-database", database: dropDatabase }],
  ].filter((group) => group.length > 0);
  if (groups.length > 1) throw new UsageError("Effects of several kinds need an order. List them in a manifest file.");
  return groups[0] ?? [];
}

export async function prepare(options: Options, file?: string): Promise<void> {
  const effects = flaggedEffects(options);
  if (effects.length > 0 === (file !== undefined))
    throw new UsageError(
      'Give either a manifest file or an effect, such as --delete PATH. See "belay prepare --help".',
    );
  const manifest = file === undefined ? { effects } : readManifest(file);
  await using desk = await openDesk(options);
  const prepared = await desk.prepare(manifest, options.run);
  report(options, prepared, () => manifestLines(prepared, desk));
}
