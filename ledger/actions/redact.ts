/** Takes passwords out of statements and commands before they are stored. Only a whole value goes, so no code can hide. */
import type { Preview } from "../approvals/preview.ts";
import type { ActionRecord } from "./records.ts";
import type { Entry } from "../../oracle/effect.ts";
import { OBLIGATIONS } from "../../oracle/proof.ts";
import { quotedParts } from "../../base/sql-lexer.ts";

const MASK = "[secret]";
const SECRET_NAME = String.raw`[\w.-]*(?:passw(?:or)?d|passphrase|pwd|secret|token|api[_-]?key|access[_-]?key|authorization|(?<![a-z])(?:pw|pass)(?![a-z]))[\w-]*`;
const MAY_HOLD_SECRET = /pass|pw|secret|token|key|auth|crypt|hmac|:\/\//i;
const DEEPEST = 4;

const IN_URL = /(\b[a-z][\w+.-]{0,30}:\/\/[^\s:/@]*:)[^\s/'"`$;|]+(?=@)/gi;
/** As in a connection string, a query string, a header or JSON. */
const NAMED_VALUE = new RegExp(
  String.raw`((?<![\w.-])${SECRET_NAME}(?:=|\\?["']\s*:\s*\\?["']|: (?:(?:bearer|basic) )?))[^\s'"\x60$;|&<>()\\]+`,
  "gi",
);

/** Text of no known language. */
const redactProse = (text: string): string =>
  MAY_HOLD_SECRET.test(text) ? text.replace(IN_URL, `$1${MASK}`).replace(NAMED_VALUE, `$1${MASK}`) : text;

const KEYED_FUNCTION = String.raw`\b(?:crypt|hmac|(?:pgp_sym_)?(?:en|de)crypt(?:_bytea|_iv)?)\s*\(`;
/** What comes before a literal that is a secret: PASSWORD, an option or column of such a name, or one of those functions. */
const BEFORE_SQL_SECRET = new RegExp(
  String.raw`(?:(?<![\w.-])${SECRET_NAME}"?\s*(?::?=>?\s*|to\s+)?(?:md5\s*\(\s*)?|${KEYED_FUNCTION}(?:[^()]*,)?\s*)$`,
  "i",
);

/** Dynamic SQL that is given its password from elsewhere. Any single word among the literals beside it may be that. */
const FILLS_IN_PASSWORD = /\bpassword\s*(?:'{0,2}%(?:\d+\$)?[Ls]|'+\s*\|\|)/i;

function redactSql(sql: string, depth = 0): string {
  if (!MAY_HOLD_SECRET.test(sql)) return sql;
  const isFilledIn = FILLS_IN_PASSWORD.test(sql);
  const isSecret = (literal: string, before: string) =>
    BEFORE_SQL_SECRET.test(before) || (isFilledIn && /^[eE]?'[^\s']\S*'$/.test(literal));
  let [result, before, copied] = ["", "", 0];
  for (const { kind, start, end } of quotedParts(sql, true)) {
    const [between, part] = [sql.slice(copied, start), sql.slice(start, end)];
    before = (before + between).slice(-200);
    copied = end;
    if (kind === "name") result += between + part;
    else if (kind === "comment") result += between + redactProse(part);
    else result += between + (isSecret(part, before) ? `'${MASK}'` : redactLiteral(part, depth));
    before += kind === "name" ? part : kind === "comment" ? " " : "''";
  }
  return result + sql.slice(copied);
}

/** A literal may be a routine's body, a statement for EXECUTE, a connection string or a command. */
function redactLiteral(literal: string, depth: number): string {
  const [, opening = "", inside = "", closing = ""] = /^(\$[^$]*\$|[^']*')(.*?)(\1|'|)$/s.exec(literal) ?? [];
  if (depth === DEEPEST) return redactProse(literal);
  const isDoubled = opening.endsWith("'");
  const plain = isDoubled ? inside.replaceAll("''", "'") : inside;
  const redacted = redactProse(redactSql(plain, depth + 1));
  return redacted === plain ? literal : opening + (isDoubled ? redacted.replaceAll("'", "''") : redacted) + closing;
}

const WORD = /(?:[^\s;|&<>()'"\\]|\\[^]|'[^']*(?:'|$)|"(?:[^"\\]|\\[^])*(?:"|$))+|[;|&(\n]/g;
const RUNS_CODE = /\$\(|=\$$|`/;
/** As in `echo … | docker login --password-stdin`, and the last operand of `htpasswd -b`. */
const PIPED_PASSWORD =
  /(\b(?:echo|printf) +(?:-n +|'%s' +)?(?=[^\s|]+ *\|[^|;&\n]*(?:-stdin|--with-token|sudo -S|passwd))|\bhtpasswd +-\w*b\w* +(?:[^\s;|&]+ +)+)[^\s;|&$`()<>]+(?= *(?:[;|&\n]|$))/g;
const SECRET_OPTION = new RegExp(`^--${SECRET_NAME}$`, "i");
const SECRET_ASSIGNMENT = new RegExp(`^((?:--)?${SECRET_NAME}=).`, "is");

/** Options whose value is a password, by program. `joined` where a separate word would mean something else. */
const PASSWORD_OPTIONS: { program: RegExp; option: string; joined?: true; afterUser?: true }[] = [
  { program: /^(mysql|mariadb|7z)/, option: "-p", joined: true },
  { program: /^(sshpass|mongo|login$)/, option: "-p" },
  { program: /^(redis|valkey)-cli$/, option: "-a|--pass" },
  { program: /^(sqlcmd|bcp|zip|unzip)$/, option: "-P" },
  { program: /^curl$/, option: "-[a-zA-Z]*[uU]|--(?:proxy-)?user=?", afterUser: true },
  { program: /^(https?|xh)$/, option: "-a|--auth=?", afterUser: true },
];

function redactWord(word: string, earlier: string[], depth: number): string {
  const last = earlier.at(-1) ?? "";
  if (!RUNS_CODE.test(word)) {
    const assigned = SECRET_ASSIGNMENT.exec(word)?.[1];
    if (assigned && !/file=$/i.test(assigned)) return assigned + MASK;
    if (SECRET_OPTION.test(last) && !/stdin|file|^--no-/.test(last) && !word.startsWith("-")) return MASK;
    for (const { program, option, joined, afterUser } of PASSWORD_OPTIONS) {
      if (!earlier.some((one) => program.test(one.split("/").at(-1) ?? ""))) continue;
      const isValue = !joined && new RegExp(`^(?:${option})$`).test(last);
      const kept = new RegExp(`^${isValue ? "" : `(?:${option})`}${afterUser ? "[^:]*:" : ""}(?=.)`, "s").exec(
        word,
      )?.[0];
      if (kept !== undefined) return kept.replaceAll(/["']/g, "") + MASK;
    }
  }
  const [, quote = "", inside] = /^(["'])(.*?)\1?$/s.exec(word) ?? [];
  if (inside === undefined || depth === DEEPEST) return redactProse(word);
  const redacted = redactCommand(redactSql(inside), depth + 1);
  return redacted === inside ? word : quote + redacted + quote;
}

function redactCommand(command: string, depth = 0): string {
  let earlier: string[] = [];
  const words = command.replace(WORD, (word) => {
    const redacted = redactWord(word, earlier, depth);
    earlier = /^[;|&(\n]$/.test(word) ? [] : [...earlier.slice(-50), word];
    return redacted;
  });
  const piped = words.replace(PIPED_PASSWORD, `$1${MASK}`);
  // A here-document's SQL stands in no word.
  return redactProse(piped.replace(/(\bpassword\s+|\bcrypt\s*\(\s*)'[^'\s;|&`$]*'/gi, `$1'${MASK}'`));
}

/** A tool call's arguments are JSON, whose strings may hold either language. */
const redactCall = (text: string): string =>
  text.replace(/("(?:[^"\\]|\\.)*"\s*:\s*)?"((?:[^"\\]|\\.)*)"/g, (_, name: string = "", value: string) => {
    const isSecret = new RegExp(`^"${SECRET_NAME}"`, "i").test(name);
    return `${name}"${isSecret ? MASK : redactCommand(redactSql(value))}"`;
  });

const REDACTORS: Record<Entry, (text: string) => string> = {
  sql: redactSql,
  shell: redactCommand,
  mcp: redactCall,
  s3: redactProse,
};

/** Reasons and subjects quote parts of what was sent. */
export function redactRecord<Stored extends ActionRecord>(entry: Entry, record: Stored): Stored {
  const quoting = entry === "sql" ? redactProse : redactCommand;
  return {
    ...record,
    statements: record.statements.map((text) => REDACTORS[entry](text)),
    grounds: record.grounds.map((text) => quoting(text)),
    reasons: record.reasons.map((text) => quoting(text)),
    hazards: record.hazards.map((hazard) => ({ ...hazard, reason: quoting(hazard.reason) })),
    proof: record.proof && {
      ...record.proof,
      evidence: {
        ...record.proof.evidence,
        ...Object.fromEntries(OBLIGATIONS.map((name) => [name, quoting(record.proof?.evidence[name] ?? "")])),
      },
    },
    effects: record.effects.map((effect) => ({ ...effect, subject: quoting(effect.subject) })),
  };
}

export function redactPreview(entry: Entry, preview: Preview): Preview {
  const statements = preview.statements.map(({ text, parameters, runs, ...rest }) => ({
    ...rest,
    text: REDACTORS[entry](text),
    parameters: parameters.map((value, index) => value && (isSecretParameter(text, index) ? MASK : redactProse(value))),
    ...(runs && { runs: runs.map((code) => redactSql(code)) }),
  }));
  return { ...preview, statements };
}

const isSecretParameter = (sql: string, index: number): boolean =>
  [...sql.matchAll(new RegExp(String.raw`\$${index + 1}\b`, "g"))].some((found) =>
    BEFORE_SQL_SECRET.test(sql.slice(Math.max(0, found.index - 200), found.index)),
  );
