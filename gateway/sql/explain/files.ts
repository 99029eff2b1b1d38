/** Finds the statements that a script or a folder of migrations would send, in their order. */
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { messageOf, UsageError } from "../../../base/errors.ts";
import { encodingByMark, readTextFile } from "../../../base/text-file.ts";
import { type ScriptItem, splitScript } from "./script.ts";

export interface Located extends ScriptItem {
  file: string;
}

export interface Scripts {
  /** One list for each file, with what it includes. */
  scripts: Located[][];
  skipped: { file: string; why: string }[];
}

const SQL_FILE = /\.(pg|p)?sql$/i;
const CODE_FILE = /\.([cm]?[jt]s|py|rb|go|rs|java|kt|php|exs|cs|sh)$/i;
/** Diesel, golang-migrate, sqlx, Postgrator and yoyo; Flyway; Sqitch. */
const UNDOING = [
  /(^|[/.])(down|rollback)\.\w+$|\.undo\.[^/]+$/i,
  /(^|\/)U\d[\d._]*__[^/]*$/,
  /(^|\/)(down|revert|rollback|verify)\//i,
];
/** dbmate, goose, sql-migrate and node-pg-migrate keep both ways in one file. */
const SECTION =
  /^--+[ \t]*(?:migrate:|\+goose[ \t]+|\+migrate[ \t]+|(?=(?:up|down)[ \t]+migration[ \t]*$))(up|down)\b.*$/gim;
/** psql's commands that change neither the database nor what is sent to it. */
const INERT_COMMAND =
  /^\\(set|unset|p?set|q?echo|warn|timing|encoding|(un)?restrict|[atxfHo]|l\+?|d\w*\+?|else|endif|conninfo)(\s|$)/;
const INCLUDE = /^\\(i|ir|include|include_relative)\s+(?:'(.+)'|(\S+?);?)\s*$/;

/** Paths sort by their text, but V2 comes before V10 and V1 before V1.1. Flyway's repeatable migrations come last. */
const sortKey = (path: string): string =>
  path
    .replace(/(?<=^|\/)R__(?=[^/]*$)/, "\uffff")
    .replaceAll(/(?<=\d)__|\//g, "\0")
    .replaceAll(/\d+/g, (digits) => (Number(digits) < 10_000 ? `${Number(digits)}`.padStart(4, "0") : digits));

function filesIn(folder: string, below = ""): string[] {
  return readdirSync(join(folder, below), { withFileTypes: true }).flatMap((entry) => {
    if (entry.name.startsWith(".") || entry.name === "node_modules") return [];
    const path = below ? `${below}/${entry.name}` : entry.name;
    return entry.isDirectory() ? filesIn(folder, path) : [path];
  });
}

function isDownMigration(path: string, all: readonly string[]): boolean {
  // "add_markdown.sql" and "scale_down.sql" are no such thing, unless there is a way up beside them.
  const up = path.replace(/([_-])down(\.\w+)$/i, "$1up$2");
  return UNDOING.some((pattern) => pattern.test(path)) || (up !== path && all.includes(up));
}

/** Blanks the way down, so that the other lines keep their numbers. */
function withoutDownSections(text: string): string {
  const marks = [...text.matchAll(SECTION)];
  if (!marks.some((mark) => mark[1]?.toLowerCase() === "up")) return text;
  const sections = marks.map((mark, index) => {
    const section = text.slice(mark.index, marks[index + 1]?.index);
    return mark[1]?.toLowerCase() === "up" ? section : section.replaceAll(/[^\r\n]/g, "");
  });
  return text.slice(0, marks[0]?.index) + sections.join("");
}

function readScript(file: string, including: readonly string[] = []): Located[] {
  const text = readTextFile("the script", file, encodingByMark);
  if (text.startsWith("PGDMP"))
    throw new UsageError(`${file} is an archive of pg_dump's. "pg_restore -f FILE" turns it into a script.`);
  if (text.includes("\0"))
    throw new UsageError(`${file} has zero bytes, as UTF-16 without a byte order mark has. Save it as UTF-8.`);
  const chain = [...including, realpathSync(file)];
  if (new Set(chain).size < chain.length) throw new UsageError(`${file} includes itself.`);
  return splitScript(withoutDownSections(text)).flatMap((item) => {
    if (item.isCommand && INERT_COMMAND.test(item.text)) return [];
    const [, command = "", quoted, bare] = (item.isCommand && INCLUDE.exec(item.text)) || [];
    const named = quoted ?? bare;
    const included = named && command.includes("r") && !isAbsolute(named) ? join(dirname(file), named) : named;
    return included && existsSync(included) ? readScript(included, chain) : [{ file, ...item }];
  });
}

function listFolder(path: string): string[] | undefined {
  try {
    return statSync(path).isDirectory() ? filesIn(path) : undefined;
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`);
  }
}

export function readScripts(path: string): Scripts {
  const all = listFolder(path);
  if (!all) return { scripts: [readScript(path)], skipped: [] };
  const found: Scripts = { scripts: [], skipped: [] };
  const keyed = all.map((name) => ({ name, key: `${sortKey(name)}\0${name}` }));
  for (const { name } of keyed.toSorted((a, b) => (a.key < b.key ? -1 : 1))) {
    const file = join(path, name);
    if (CODE_FILE.test(name) && basename(name) !== "__init__.py") found.skipped.push({ file, why: "it is not SQL" });
    if (!SQL_FILE.test(name)) continue;
    if (isDownMigration(name, all)) found.skipped.push({ file, why: "it is not on the way up" });
    else found.scripts.push(readScript(file));
  }
  if (found.scripts.length > 0) return found;
  throw new UsageError(
    `${path} has no migration that ends in .sql. Have the tool print its SQL, as "manage.py sqlmigrate" and "alembic upgrade --sql" do.`,
  );
}
