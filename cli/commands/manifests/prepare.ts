import { InvalidArgumentError } from "commander";
import { UsageError } from "../../../base/errors.ts";
import { enclosingRepository } from "../../../capture/files/git/layout.ts";
import { BelayCommand, collect } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { readManifest } from "../../manifest-file.ts";
import { openManifestClient } from "../../manifests.ts";
import { report } from "../../output.ts";
import { manifestLines } from "../../views/manifest.ts";

interface Options extends GlobalOptions {
  delete?: string[];
  sql?: string;
  database?: string;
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

function flaggedEffects({ sql, database, sqlite, gitReset, dropDatabase, ...options }: Options): object[] {
  if (sqlite !== undefined && sql === undefined) throw new UsageError("--sqlite needs the statements, as --sql.");
  if (database !== undefined && dropDatabase === undefined && (sql === undefined || sqlite !== undefined))
    throw new UsageError("--database goes with Postgres's --sql, or with --drop-database.");
  const top = () => enclosingRepository(process.cwd())?.top ?? ".";
  const groups = [
    (options.delete ?? []).map((path) => ({ kind: "delete-file", path })),
    (options.deleteObject ?? []).map(objectAt),
    sql === undefined
      ? []
      : [sqlite === undefined ? { kind: "postgres", database, sql } : { kind: "sqlite", path: sqlite, sql }],
    gitReset === undefined ? [] : [{ kind: "git-reset", path: top(), to: gitReset }],
    dropDatabase === undefined ? [] : [{ kind: "drop-database", database: dropDatabase, server: database }],
  ].filter((group) => group.length > 0);
  if (groups.length > 1) throw new UsageError("Effects of several kinds need an order. List them in a manifest file.");
  return groups[0] ?? [];
}

async function prepare(options: Options, file?: string): Promise<void> {
  const effects = flaggedEffects(options);
  if (effects.length > 0 === (file !== undefined))
    throw new UsageError(
      'Give either a manifest file or an effect, such as --delete PATH. See "belay prepare --help".',
    );
  const manifest = file === undefined ? { effects } : readManifest(file);
  await using client = await openManifestClient(options);
  const prepared = await client.prepare(manifest, options.run);
  report(options, prepared, () => manifestLines(prepared, client));
}

function once(value: string, earlier?: string): string {
  if (earlier === undefined) return value;
  throw new InvalidArgumentError("It is given twice. List several effects in a manifest file.");
}

export const command = new BelayCommand("prepare")
  .arguments("[file]")
  .description("prove a destructive effect, or a JSON manifest of several, without executing it")
  .option("--delete <path>", "delete a file or a folder; can be repeated", collect)
  .option("--sql <sql>", "run this in the protected database, or in the one that --sqlite names", once)
  .option("--database <name>", "with several databases: the one for --sql, or main for --drop-database", once)
  .option("--sqlite <file>", "the SQLite database for --sql", once)
  .option("--git-reset <commit>", "git reset --hard, in the working tree that holds this folder", once)
  .option("--delete-object <url>", "delete s3://BUCKET/KEY; can be repeated", collect)
  .option("--drop-database <name>", "drop a database, after a dump and a restore drill", once)
  .option("--run <id>", "as an operator: the run to record it in, instead of a new one")
  .examples('prepare --sql "drop table old_orders"', "prepare --delete uploads/2019", "prepare cleanup.json")
  .runs(prepare);
