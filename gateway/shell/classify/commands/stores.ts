import type { Call, Family } from "../call.ts";
import { possibleOperands } from "../options.ts";
import { BELOW, DOWNLOAD, isUnknown } from "../text.ts";
import { arrival } from "./network.ts";
import { isRehearsal } from "./subcommands.ts";

/** How a client of an object store or a backup is called. */
export interface StoreClient {
  /** Options with a value, and those without. After any other, a word may be either a value or an operand. */
  valued: string;
  flags: string;
  /** Words that come before the verb. */
  group?: string;
  /** The verbs that copy their other operands to the last. */
  copies?: RegExp;
  isRemote?: (word: string) => boolean;
}

const hasScheme = (word: string) => /^[^/]*:/.test(word);
export const isBucket = (word: string): boolean => hasScheme(word) || isUnknown(word);

/** A copy to this machine only writes files. Says whether that is what the command is, however its options are read. */
export function isDownload(call: Call, { valued, flags, group, copies, isRemote = isBucket }: StoreClient): boolean {
  const { operands, targets } = possibleOperands(call.args, valued, flags);
  const [verb = "", source, ...rest] = operands.slice(group === operands[0] ? 1 : 0);
  const places = rest.filter((word) => targets.includes(word));
  const options = call.options(valued);
  if (
    !copies?.test(verb) ||
    source === undefined ||
    places.length === 0 ||
    targets.some((word) => rest.includes(word) && isRemote(word))
  )
    return false;
  if (options.values("backup-dir").some(isRemote) || options.has("remove-source-files")) return false;
  call.read(...[source, ...rest].filter((word) => !isRemote(word) && !places.includes(word)));
  call.change("within", options.values("backup-dir log-file"));
  for (const target of places) {
    const isFile = /^(cp|get|copyto)$/.test(verb) && !options.has("r R recursive");
    if (target === "-") call.output = DOWNLOAD;
    else call.write(isFile && rest.length === 1 ? arrival(call, source, target) : `${target}/${BELOW}`, DOWNLOAD);
  }
  if (/^(r?sync|mirror)$/.test(verb)) call.sweep(places);
  return true;
}

/** Its verb comes first, so a file called `docs` or `list` is not taken for one. */
const client = (reads: RegExp, usage: StoreClient) => (call: Call) => {
  const { operands } = call.options(usage.valued);
  const [verb] = operands;
  if (verb === undefined || isRehearsal(call) || isDownload(call, usage)) return;
  const first = call.args.indexOf(verb);
  // After an unknown option, the verb may be that option's value.
  const mayBeValue =
    operands.length > 1 &&
    possibleOperands(["first", ...call.args.slice(0, first + 1)], usage.valued, usage.flags).targets.length > 1;
  if (!mayBeValue && !call.options().has("exec") && reads.test(`${operands.join(" ")} `)) call.output = DOWNLOAD;
  else call.pause("remote", `${call.name} ${/^[a-z-]{1,30}$/.test(verb) ? `${verb} ` : ""}changes a hosted system`);
};

export const stores: Family = {
  rclone: client(
    /^(ls[dlf]?|lsjson|cat|size|tree|about|check|md5sum|sha1sum|hashsum|listremotes|version|help|config (show|file|dump)) /,
    {
      valued: `f config transfers checkers bwlimit exclude include filter exclude-from include-from filter-from files-from
      max-age min-age max-size min-size max-depth retries timeout stats log-level log-file backup-dir suffix`,
      flags: "P v q n c u progress verbose quiet checksum update fast-list size-only ignore-existing",
      copies: /^(copy|copyto|sync)$/,
    },
  ),
  "mc mcli": client(
    /^(ls|cat|head|stat|du|tree|diff|ping|ready|find|(alias|tag|ilm rule|event) (ls|list)|(version|anonymous) (info|get|list)|admin info) /,
    {
      valued: "C config-dir older-than newer-than exclude version-id rewind limit-download limit-upload name",
      flags: "r q a json recursive quiet insecure no-color debug preserve overwrite",
      copies: /^(cp|get|mirror)$/,
      // Any first name may be an alias.
      isRemote: (word) => !/^(\.{0,2}\/|\.{1,2}$)/.test(word) || isUnknown(word),
    },
  ),
  gsutil: client(/^(ls|cat|du|stat|hash|version|help|(acl|iam|cors|lifecycle|versioning|label) get) /, {
    valued: "o h u x",
    flags: "m q r R n d c",
    copies: /^(cp|rsync)$/,
  }),
  s5cmd: client(/^(ls|cat|du|head|presign|version) /, {
    valued: "endpoint-url profile numworkers concurrency part-size exclude include log",
    flags: "json no-sign-request no-clobber delete",
    copies: /^(cp|sync)$/,
  }),
  s3cmd: client(/^(ls|la|du|info) /, {
    valued: "c config host host-bucket region exclude include",
    flags: "r f v q recursive force skip-existing",
    copies: /^(get|sync)$/,
  }),
  azcopy: client(/^(list|ls|env|jobs (list|show)) /, {
    valued: "include-pattern exclude-pattern log-level",
    flags: "recursive",
    copies: /^(cp|copy|sync)$/,
  }),
  restic: client(/^(snapshots|ls|find|diff|stats|cat|list|check|version|key list) /, {
    valued: "r p o repo repository-file password-file cache-dir option host tag path",
    flags: "q v json quiet verbose no-lock no-cache",
  }),
  borg: client(/^(list|info|diff) /, { valued: "r repo remote-path", flags: "v p json verbose progress" }),
};
