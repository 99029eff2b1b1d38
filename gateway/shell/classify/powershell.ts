import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import type { Call } from "./call.ts";
import { initialState, valueOf } from "./state.ts";
import { isWithin, list, unknown, withWildcards } from "./text.ts";

/** Each command's words, with null for one that is computed; and the first thing found that is more than a command. */
interface Outline {
  commands: (string | null)[][];
  fault: string | null;
}

const PARSER_TIMEOUT_MS = 10_000;

const FILE_READERS = new Set(
  list(`get-content gc cat type get-childitem gci ls dir get-item gi get-itemproperty gp
  test-path resolve-path select-string sls get-filehash get-acl import-csv format-hex`),
);
const OTHER_READERS = new Set(
  list(`get-location gl pwd get-date get-process gps ps get-service get-command gcm get-help
  get-member gm get-alias get-variable get-module get-host get-psdrive get-unique get-random get-history get-computerinfo
  select-object select where-object where ? foreach-object foreach % sort-object sort group-object group measure-object
  measure compare-object format-table ft format-list fl format-wide out-string out-host out-null write-output echo write
  write-host convertto-json convertfrom-json convertto-csv convertfrom-csv split-path join-path start-sleep`),
);
const LISTERS = /^(get-childitem|gci|ls|dir|get-item|gi|test-path|resolve-path)$/;
const MOVES = new Set(list("set-location cd sl chdir push-location pushd"));
/** Given a name in place of a block, these call the method of that name: `gci | % Delete`. */
const METHOD_CALLERS = new Set(list("foreach-object foreach %"));
const BLOCK = "{}";

/** Only parses: the command comes in as data, on the standard input. */
const OUTLINE_SCRIPT = String.raw`
using namespace System.Management.Automation.Language
$text = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String([Console]::In.ReadToEnd()))
$errors = $null
$tree = [Parser]::ParseInput($text, [ref]$null, [ref]$errors)
$fault = if ($errors) { 'could not be parsed: ' + $errors[0].Message } elseif ($tree.ScriptRequirements) { 'loads modules' }
$plain = '^(ScriptBlock|NamedBlock|StatementBlock|Pipeline|PipelineChain|Command|CommandParameter|CommandExpression|' +
  'IfStatement|ForEachStatement|ArrayLiteral|Hashtable|MergingRedirection|(StringConstant|Constant|ExpandableString|' +
  'Variable|Member|Index|Binary|Unary|Paren|Sub|Array|ScriptBlock)Expression)Ast$'
$commands = [Collections.ArrayList]::new()
foreach ($node in $tree.FindAll({ $true }, $true)) {
  $discards = $node -is [FileRedirectionAst] -and $node.Location.Extent.Text -eq '$null'
  $keeps = $node -is [AssignmentStatementAst] -and $node.Left.Extent.Text -match '^\$\w+$'
  if (-not ($fault -or $discards -or $keeps -or $node.GetType().Name -match $plain)) { $fault = 'is not plainly a read: ' + $node.Extent.Text }
  if ($node -isnot [CommandAst]) { continue }
  $words = [Collections.ArrayList]::new()
  foreach ($part in $node.CommandElements) {
    $word = if ($part -is [ConstantExpressionAst]) { [string]$part.Value } elseif ($part -is [CommandParameterAst]) { $part.Extent.Text }
      elseif ($part -is [ScriptBlockExpressionAst]) { '${BLOCK}' } else { $null }
    [void]$words.Add($word)
  }
  [void]$commands.Add($words)
}
ConvertTo-Json @{ commands = $commands; fault = $fault } -Depth 4 -Compress -EscapeHandling EscapeNonAscii`;

/** Bare words and simple strings in a pipeline mean the same to any parser. */
function outlineOfPlainText(text: string): Outline | undefined {
  const tokens =
    text.trim().match(/'[ -&(-~]*'(?![^ |;])|"[\w ./\\:*=,-]*"(?![^ |;])|[\w./\\:*=~-]+(?![^ |;])|[^ ]/g) ?? [];
  const commands: string[][] = [[]];
  for (const token of tokens) {
    if (token === "|" || token === ";") commands.push([]);
    else if (token.length === 1 && !/[\w./\\*~]/.test(token)) return undefined;
    else commands.at(-1)?.push(token.replace(/^(["'])(.*)\1$/, "$2"));
  }
  return { commands: commands.filter(({ length }) => length > 0), fault: null };
}

function outlineByParser({ survey }: Call, text: string): Outline {
  // A pwsh inside the project is the agent's to write.
  const program = (survey.context.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => isAbsolute(folder) && !isWithin(survey.zones.root, folder))
    .map((folder) => join(folder, "pwsh"))
    .find(existsSync);
  if (!program) return { commands: [], fault: "is not plainly a read, and pwsh is not installed to parse it" };
  const script = Buffer.from(OUTLINE_SCRIPT, "utf16le").toString("base64");
  const { status, stdout } = spawnSync(program, ["-NoProfile", "-NonInteractive", "-EncodedCommand", script], {
    input: Buffer.from(text).toString("base64"),
    env: {
      ...process.env,
      POWERSHELL_TELEMETRY_OPTOUT: "1",
      POWERSHELL_UPDATECHECK: "Off",
      DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: "1",
    },
    encoding: "utf8",
    timeout: PARSER_TIMEOUT_MS,
  });
  return status === 0
    ? (JSON.parse(stdout) as Outline)
    : { commands: [], fault: "could not be parsed, as pwsh failed" };
}

/** Programs such as git are judged as they are in bash. PowerShell's aliases for writing cmdlets come out as no reads. */
function isNativeRead(call: Call, words: string[]): boolean {
  if (
    !/^(git|rg|grep|head|tail|wc|whoami|hostname|uname|which|node|npm|python3?|docker|kubectl|gh)$/.test(words[0] ?? "")
  )
    return false;
  const follower = call.follower.elsewhere("/");
  follower.command(words, initialState("/", {}), { input: undefined, output: [] });
  return follower.survey.reading().readOnly;
}

export function followPowerShell(call: Call, text: string): void {
  const { commands, fault } = outlineOfPlainText(text) ?? outlineByParser(call, text);
  if (fault) call.pause("unresolved", `the PowerShell command ${fault}`);
  const home = valueOf(call.state, "HOME") ?? unknown("~");
  for (const command of commands) {
    const words = command.map((word) => word ?? unknown("a computed value"));
    const [given = "", ...args] = words;
    const name = given.toLowerCase();
    const operands = args.filter((arg) => !arg.startsWith("-"));
    const paths = operands.map((path) => withWildcards(path.replaceAll("\\", "/").replace(/^~(?=\/|$)/, () => home)));
    const callsMethod =
      METHOD_CALLERS.has(name) && args.some((arg) => arg !== BLOCK && !/^-(begin|process|end)$/i.test(arg));
    // Off Windows, `sort` is the system's, which can write.
    const writes =
      callsMethod || (name === "sort" && args.some((arg) => /^-(-o|[a-zA-Z]?o)/.test(arg) && !/^-top$/i.test(arg)));
    if (FILE_READERS.has(name)) call.see(commands.length === 1 && LISTERS.test(name) ? "names" : "tree", paths);
    else if (MOVES.has(name)) call.enter(paths[0]);
    else if ((OTHER_READERS.has(name) && !writes) || isNativeRead(call, words)) continue;
    else if (call.survey.context.allow.some((pattern) => words.join(" ").search(pattern) >= 0)) call.opaque(given);
    else call.pause("unresolved", `the PowerShell command ${given} is not plainly a read`);
  }
}
