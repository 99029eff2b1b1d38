import type { Call, Family } from "../call.ts";
import { BELOW, DOWNLOAD, isUnknown, list } from "../text.ts";
import { isBucket, isDownload, type StoreClient } from "./stores.ts";
import { isRehearsal, subcommands } from "./subcommands.ts";
import { valuesOf } from "./tools.ts";

const READ_VERBS = new Set(
  list(`ls list lsd lsl get describe show view status info log logs tail cat head du stat size
  search find query scan read retrieve inspect diff check checks history version help whoami watch wait lookup filter
  validate lint verify top tree completion docs exists`),
);
const CHANGE_VERBS = new Set(
  list(`create new add put post set unset update edit patch modify delete del remove rm rb mb
  mv cp sync destroy drop reset purge prune terminate stop start restart reboot kill scale deploy publish push apply run
  exec ssh invoke cancel refund merge close import restore rollback promote install uninstall upgrade enable disable
    upload copy move mirror forget backup rotate revoke replace resize`),
);

/** These also name what is acted on, as in `gcloud logging logs delete`. */
const ALSO_NOUNS = /^(logs?|search|history|checks?|version|query|filter|watch|status|tree|docs|scan)$/;
/** Their first word is a service, whatever it looks like: `gh run list`, `aws logs delete-log-group`. */
const GROUPED = /^(aws|az|gcloud|gh|glab)$/;

function onlyReads({ name, args }: Call): boolean {
  const isValue = (at: number) => /^--[^=]+$/.test(args[at - 1] ?? "");
  const words = args.flatMap((arg, at) =>
    arg.startsWith("-") || (isValue(at) && !CHANGE_VERBS.has(arg)) ? [] : [arg],
  );
  if (GROUPED.test(name) && words.length > 1 && `${name} ${words[0]}` !== "gh search") words.shift();
  const verbs = words
    .flatMap((word) => word.toLowerCase().split(":"))
    .map((word) => word.replace(/^batch-/, "").split(/[-_]/)[0] ?? "")
    .filter((word) => READ_VERBS.has(word) || CHANGE_VERBS.has(word) || isUnknown(word));
  const [first = ""] = verbs;
  return (
    READ_VERBS.has(first) && !(ALSO_NOUNS.test(first) && name !== "gh" && verbs.some((verb) => CHANGE_VERBS.has(verb)))
  );
}

/** Pauses unless its first verb is a read, or the subcommand is among those that work on `local` files only. */
const hosted =
  (local?: RegExp, bareDeploys = false) =>
  (call: Call): void => {
    const line = subcommands(call).at(-1);
    if (isRehearsal(call) || /^-[hvV]$/.test(call.args.join(" ")) || (line === undefined && !bareDeploys)) return;
    if (local?.test(line ?? "")) return call.opaque();
    if (onlyReads(call)) return void (call.output = DOWNLOAD);
    // Later words may hold a secret.
    const named = /^([a-z][a-z\d:-]{0,30} ){0,3}/.exec(line ?? "")?.[0] ?? "";
    call.pause("remote", `${call.name} ${named}changes a hosted system`);
  };

const AWS: StoreClient = {
  valued: `region profile endpoint-url output query exclude include acl content-type storage-class bucket key sse
    cache-control`,
  flags: "recursive quiet delete no-progress only-show-errors no-sign-request no-cli-pager",
  group: "s3",
  copies: /^(cp|sync)$/,
};

const GCLOUD: StoreClient = {
  valued: "project account exclude",
  flags: "r R n q recursive no-clobber quiet",
  group: "storage",
  copies: /^(cp|rsync)$/,
};

function reachesGateway(call: Call): boolean {
  const { env } = call.survey.context;
  const [endpoint = call.env("AWS_ENDPOINT_URL")] = valuesOf(call, "--endpoint-url");
  const isKept = (name: string) => call.env(name) === env[name];
  const kept = list("AWS_ENDPOINT_URL_S3 AWS_IGNORE_CONFIGURED_ENDPOINT_URLS AWS_PROFILE AWS_ACCESS_KEY_ID").every(
    isKept,
  );
  // A run's S3 variables come as a set, so an endpoint without the rest is somebody else's.
  const isRuns =
    env.BELAY_RUN !== undefined &&
    env.AWS_ENDPOINT_URL !== undefined &&
    env.AWS_ENDPOINT_URL === env.AWS_ENDPOINT_URL_S3;
  return isRuns && kept && endpoint === env.AWS_ENDPOINT_URL && valuesOf(call, "--profile").length === 0;
}

function aws(call: Call): void {
  const [service = "", ...words] = call.options(AWS.valued).operands;
  if (service === "s3" && isDownload(call, AWS)) return;
  if (service === "s3" && words[0] === "mv") {
    call.change(
      "move",
      words.slice(1, 2).filter((path) => !isBucket(path)),
    );
    call.change(
      "put",
      words.slice(2).filter((path) => !isBucket(path)),
    );
  }
  if (words[0] === "get-object") call.change("put", words.slice(1).slice(-1));
  if (/^s3(api)?$/.test(service) && reachesGateway(call) && !onlyReads(call))
    return call.survey.addEffect("exec", "program aws");
  hosted(/^(s3 presign|sso login|configure (list|get)) /)(call);
}

function api(call: Call): void {
  const options = call.options("X f F H q t method field raw-field header input jq template");
  const fields = options.values("f F field raw-field");
  const isQuery =
    options.operands[1] === "graphql" &&
    !options.has("input") &&
    !fields.some((field) => /\bmutation\b|=@/.test(field) || isUnknown(field));
  const method =
    options.value("X method") ?? (!isQuery && (fields.length > 0 || options.has("input")) ? "POST" : "GET");
  if (!/^(GET|HEAD)$/i.test(method))
    call.pause("remote", `${call.name} api sends a ${method.toUpperCase()} request, which changes a hosted system`);
  call.output = DOWNLOAD;
}

/** Opening a pull request or an issue, like pushing a branch, takes nothing away. */
const forge = hosted(/^((pr|mr|issue) (create|checkout)|repo clone|(run|release) download|browse|auth token) /);

function az(call: Call): void {
  const batch = /^storage (?:blob|file) download(-batch)? /.exec(`${call.args.join(" ")} `);
  if (!batch) return hosted()(call);
  for (const path of valuesOf(call, "-f --file -d --destination --dest"))
    call.write(batch[1] ? `${path}/${BELOW}` : path, DOWNLOAD);
  if (call.args[1] === "file") call.change("within", ["."]);
  call.output = DOWNLOAD;
}

export const cloud: Family = {
  aws,
  az,
  "gh glab": (call) => (call.args[0] === "api" ? api(call) : forge(call)),
  gcloud: (call) => (isDownload(call, GCLOUD) ? undefined : hosted(/^(auth (print-\S+|login)|login) /)(call)),
  "terraform tofu terragrunt": hosted(
    /^(run-all )?(init|plan|validate|fmt|output|graph|providers|console|get|workspace (select|new)|state pull) /,
  ),
  pulumi: hosted(/^(preview|stack( output| select| export)?|about|new|config( set)?) (?!rm)/),
  "cdk cdktf sam serverless sls sst": hosted(
    /^(synth|synthesize|init|build|package|local|offline|print|invoke local|doctor) /,
  ),
  helm: hosted(/^(template|create|package|pull|dep\w*|repo (add|update)|env) /),
  vercel: hosted(/^(dev|build|pull|link|env pull) /, true),
  "netlify wrangler firebase amplify railway eas": hosted(
    /^(dev|build|init|link|types|serve|emulators:\w+|pages dev) |.* --local /,
  ),
  supabase: hosted(
    /^(init|start|link|gen|test|migration new|functions (new|serve)|db (diff|lint|dump|pull)) |(stop|migration up) (?!.*--(no-backup|linked|db-url))/,
  ),
  stripe: hosted(/^(listen|login|samples|open) /),
  heroku: hosted(/^(apps|ps|config|releases|addons|domains|pg|local) (?!.*(destroy|restart))/),
  "ansible-playbook ansible": (call) => {
    if (!call.args.some((arg) => /^(--check|-C|--syntax-check|--list-\w+|ping)$/.test(arg)))
      call.pause("remote", `${call.name} changes other machines`);
  },
  [`bq doctl hcloud linode-cli vultr-cli scw oci ibmcloud fly flyctl render eksctl kops argocd flux nomad consul vault
    etcdctl neon neonctl pscale turso  b2 twilio paddle databricks dokku cf velero`]: hosted(),
};
