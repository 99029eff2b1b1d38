import { hostAndPort } from "../../base/address.ts";
import { describeBackend, parseBackendUrl } from "../../base/backend.ts";
import { configuredDatabases } from "../../base/database-settings.ts";
import type { GateSettings, Mode } from "../../base/gate-settings.ts";
import type { Settings } from "../../base/settings.ts";
import { printable } from "../../base/text.ts";
import type { Environment } from "../../base/variables.ts";
import { MODE_MEANINGS } from "../../control/diagnoses.ts";
import { SAMPLE_BUCKET, sampleStoreFolder } from "../local/sample-store.ts";
import { sampleFolder } from "../local/sample.ts";
import { columns, indent, paint } from "../output.ts";
import type { Stack } from "../protect/stack.ts";
import { retentionLine } from "./retention.ts";

function modeLine({ mode, floor, unprovable }: GateSettings): string {
  const detail: Partial<Record<Mode, string>> = {
    block: `, which is ${floor}`,
    guarantee: `; the rest is ${unprovable === "hold" ? "held" : "blocked"}`,
  };
  return `${paint("bold", mode)}: ${MODE_MEANINGS[mode]}${detail[mode] ?? ""}`;
}

function policyLine({ guardDefaults, policyFile }: Settings): string {
  const sources = [guardDefaults && "the built-in rules", policyFile].filter(Boolean).join(" and ") || "no rules";
  return `${sources}; policy and gate both apply, and the stricter verdict wins`;
}

function titleOf({ settings, sample, backend }: Stack): string {
  if (sample)
    return `Belay is protecting a private sample Postgres, kept in ${sampleFolder(settings.home)}. It holds none of your data.`;
  if (!backend && !settings.s3) return "Belay is protecting this folder. No database or store is set.";
  return `Belay is protecting ${printable(backend ?? storeName(settings))}.`;
}

const storeName = ({ s3 }: Settings) => s3?.endpoint ?? "the store that the AWS SDK is set up for";

function storeLine({ settings, sampleStore }: Stack): string {
  if (!sampleStore) return `in front of ${storeName(settings)}, with the vault ${settings.s3?.vault}`;
  return `a private sample MinIO with the bucket ${SAMPLE_BUCKET}, kept in ${sampleStoreFolder(settings.home)}`;
}

export function bannerLines(stack: Stack): string[] {
  const { settings, backend, listening, fence } = stack;
  const { host, sqlPort, s3Port, httpPort } = listening;
  const url = (port: number) => `${settings.tls ? "https" : "http"}://${hostAndPort(host, port)}`;
  const facts = [
    ...(fence
      ? [
          [
            "Fence",
            `${paint("red", "writes are refused")}: ${printable(fence.causes.join("; "))}. See "belay fence status".`,
          ],
        ]
      : []),
    ["Mode", modeLine(settings.gate)],
    ...(settings.gate.mode === "off" ? [] : [["Policy", policyLine(settings)]]),
    ...(backend ? [["SQL", hostAndPort(host, sqlPort) + (settings.tls ? " (TLS)" : "")]] : []),
    ...configuredDatabases(settings)
      .slice(1)
      .map(({ name, backendUrl }) => [
        "Also",
        printable(`${name}: ${describeBackend(parseBackendUrl(backendUrl, name))}`),
      ]),
    ...(s3Port ? [["S3", `${url(s3Port)} (${storeLine(stack)})`]] : []),
    ["HTTP", `${url(httpPort)} (/healthz, /readyz, /metrics)`],
    [
      "Console",
      `${settings.consoleUrl ?? `${url(httpPort)}/console/`} ("belay console" prints a link that signs you in)`,
    ],
    ["Retention", retentionLine(settings.retentionMs)],
    ["Home", settings.home],
  ];
  return [paint("bold", titleOf(stack)), ...indent(columns(facts))];
}

const S3_TOUR_NAMES = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"];

export function sampleTour(env: Environment, sampleStore: boolean, belay: (words: string) => string): string[] {
  const names = ["DATABASE_URL", ...(sampleStore ? S3_TOUR_NAMES : [])];
  const steps = [
    ["A delete without a WHERE is refused.", 'psql "$DATABASE_URL" -c "delete from orders"'],
    [
      "This one commits, and cascades to orders and their items.",
      'psql "$DATABASE_URL" -c "delete from customers where id = 1"',
    ],
    // The endpoint is spelled out, since an older aws command would ignore the variable and go to Amazon.
    ...(sampleStore
      ? [
          [
            "This one deletes a file.",
            `aws --endpoint-url "$AWS_ENDPOINT_URL" s3 rm s3://${SAMPLE_BUCKET}/invoices/1001.txt`,
          ],
        ]
      : []),
    [`Every row comes back${sampleStore ? ", and the file" : ""}.`, belay(`undo ${env.BELAY_RUN}`)],
  ];
  return [
    "In another terminal, in this folder, act as the agent:",
    "",
    ...indent([
      ...names.map((name) => `export ${name}='${env[name]}'`),
      ...steps.flatMap(([comment, command = ""], at) => ["", paint("dim", `# ${at + 1}. ${comment}`), command]),
    ]),
    "",
    "To protect a database of your own, set BELAY_BACKEND_URL. Ctrl-C stops Belay and the sample.",
  ];
}
