import { parsePlPgSQLSync, scanSync, type ScanToken } from "libpg-query";
import { standardize } from "../../../../base/sql-lexer.ts";
import { isObject, quoteName, quoteText } from "../syntax/tree.ts";

export interface Parameter {
  name: string;
  type: string;
  isOutput: boolean;
}

/** A DO block has only its source. */
export interface Code {
  source: string;
  parameters?: Parameter[];
  returns?: "trigger" | "event_trigger" | "void" | "value" | "set";
}

/** libpg-query has no types for PL/pgSQL trees. These are the fields that are read by name. */
export interface Datum {
  refname?: string;
  datatype?: { PLpgSQL_type: { typname: string } };
  fields?: { varno?: number }[];
  fieldname?: string;
  recparentno?: number;
  default_val?: Expression;
}

export interface Expression {
  PLpgSQL_expr: { query: string; parseMode?: number };
}

export interface Compiled {
  datums: Record<string, Datum>[];
  aliases?: { PLpgSQL_alias: { name: string } }[];
  action: object;
}

const RETURN_TYPES = {
  trigger: "trigger",
  event_trigger: "event_trigger",
  void: "void",
  value: "text",
  set: "setof text",
};

/** Types whose values cannot carry SQL. */
export const INERT_TYPE =
  /^(pg_catalog\.)?((small|big)?int(eger|[248])?|numeric|decimal|real|float[48]?|double precision|oid|bool(ean)?|uuid|date|interval|time(stamp)?(tz)?( with(out)? time zone)?)( ?\([\d, ]*\))?$/i;
export const NAME_TYPE = /^(pg_catalog\.)?reg(class|namespace|role|type)$/i;

export const TEXT_TYPE = /^(pg_catalog\.)?(text|varchar|character varying)( ?\(\d+\))?$/i;

const KNOWN_TYPE = /^(refcursor|record|jsonb?|bytea|name)$/i;
/** Only a lone name is rewritten, so that a column called "declare" cannot make us erase code. */
const ONE_NAME = /^(?:"[^"]*"|[^\s"(),;])+( ?% ?(row)?type)?( ?\(\d[\d, ]*\))?( ?\[\d*\])*$/i;
const BEFORE_BLOCK = /^(;|>>|begin|then|else|loop|declare|error|use_variable|use_column|on|off)$/;
const DECLARATION_END = /^(;|:=|=|default|not|collate)$/i;
const NOT_A_TYPE = /^(alias|cursor|no|scroll)$/i;

const nameIn = ({ text }: ScanToken): string => (text.startsWith('"') ? text.slice(1, -1) : text.toLowerCase());

/** Where the type of each declared variable lies. */
function* declaredTypes(tokens: ScanToken[]): Generator<{ name: string; start: number; end: number }> {
  const word = (index: number) => tokens[index]?.text.toLowerCase() ?? ";";
  let declaring = false;
  for (let at = 0; at < tokens.length; at++) {
    if (word(at) === "declare" || word(at) === "begin") {
      declaring = word(at) === "declare" && BEFORE_BLOCK.test(word(at - 1));
    } else if (declaring) {
      const variable = tokens[at];
      const first = at + (word(at + 1) === "constant" ? 2 : 1);
      for (at = first; !DECLARATION_END.test(word(at));) at++;
      const [start, end] = [tokens[first]?.start, tokens[at - 1]?.end];
      if (variable && start && end && !NOT_A_TYPE.test(word(first))) yield { name: nameIn(variable), start, end };
      while (word(at) !== ";") at++;
    }
  }
}

/**
 * Without a catalog the parser guesses which types are rows, and rejects good code when it guesses wrong.
 * So a variable becomes a record if the code takes a field of it, and text unless its own type tells us something.
 */
function simplifyTypes({ source, parameters = [] }: Code): Required<Omit<Code, "returns">> {
  const tokens = scanSync(source).tokens.filter(({ tokenName }) => !tokenName.endsWith("COMMENT"));
  const rows = new Set(tokens.filter((_, index) => tokens[index + 1]?.text === ".").map(nameIn));
  const simplify = (type: string, ...names: string[]) => {
    if ([INERT_TYPE, NAME_TYPE, TEXT_TYPE, KNOWN_TYPE].some((known) => known.test(type))) return type;
    if (!ONE_NAME.test(type)) return type;
    return names.some((name) => rows.has(name)) ? "record" : "text";
  };

  const bytes = Buffer.from(source);
  let [rewritten, copied] = ["", 0];
  for (const { name, start, end } of declaredTypes(tokens)) {
    rewritten += `${bytes.toString("utf8", copied, start)} ${simplify(bytes.toString("utf8", start, end), name)} `;
    copied = end;
  }
  return {
    source: rewritten + bytes.toString("utf8", copied),
    parameters: parameters.map((each, index) => ({
      ...each,
      type: simplify(each.type === "record" ? "text" : each.type, each.name, `$${index + 1}`),
    })),
  };
}

function parse({ source, parameters = [], returns = "void" }: Code): Compiled {
  const list = parameters.map(
    ({ name, type, isOutput }) => `${isOutput ? "inout" : "in"} ${name && quoteName(name)} ${type}`,
  );
  const outputs = parameters.filter(({ isOutput }) => isOutput);
  const result = outputs.length > 1 ? "record" : outputs[0]?.type;
  const returnType = result ? `${returns === "set" ? "setof " : ""}${result}` : RETURN_TYPES[returns];
  const tree: unknown = parsePlPgSQLSync(
    `create function f(${list.join()}) returns ${returnType} language plpgsql as ${quoteText(source)}`,
  );
  const [first] = isObject(tree) && Array.isArray(tree.plpgsql_funcs) ? tree.plpgsql_funcs : [];
  return first.PLpgSQL_function;
}

/** Throws on a syntax error. The expressions in the result have standard strings. */
export function compile(code: Code, standardStrings: boolean): Compiled {
  const { text: source } = standardize(code.source, standardStrings);
  return parse({ ...code, ...simplifyTypes({ ...code, source }) });
}
