import type { Call, Family } from "../call.ts";
import { Options } from "../options.ts";
import { isUnknown } from "../text.ts";
import { readElsewhere, runRemotely } from "./network.ts";
import { checkHazards, type Hazard, isRehearsal, publishes } from "./subcommands.ts";

const GLOBAL_OPTIONS =
  "H c l f p host context config log-level file project-name project-directory profile env-file ansi progress parallel";
const RUN_OPTIONS = `e u w v p l h m env user workdir volume publish label name network net entrypoint mount env-file platform
  restart memory cpus hostname add-host cap-add device gpus pull tmpfs volumes-from index shm-size log-driver ulimit`;
const READS =
  /^((container|image|volume|network|system|context|compose|buildx) )?(ps|ls|list|images|logs|inspect|info|version|top|stats|port|diff|history|events|search|df|config|show) /;
const PURGES = "deletes volumes or containers, whose data has no image";

const HAZARDS: Hazard[] = [
  [/(stop|kill|rm|pause|restart) .*belay/, "belay", "may stop Belay's gateway"],
  [/(volume (rm|remove|prune)|system (prune|reset)|(container )?prune|machine (rm|reset)) /, "no-image", PURGES],
  [/((compose|container|pod) )?(down|rm|remove) |pod prune /, "no-image", PURGES],
  [/up (\S+ )*(-V|--(remove-orphans|renew-anon-volumes|force-recreate)) /, "no-image", PURGES],
  [/(image|builder|network) prune (\S+ )*(-[a-z]*a[a-z]*|--all) /, "outside", "deletes every unused image"],
  publishes(/((image|compose|manifest) )?push |(buildx )?(build|bake) .*--push /),
  [
    /(stack (deploy|rm)|service (create|update|rm|scale)|swarm (leave|init)|(secret|node) rm) /,
    "remote",
    "changes a cluster",
  ],
];

/** Tests and builds in a local container pass. What is known to destroy its data does not. */
function runInContainer(call: Call, words: string[]): void {
  if (words.length === 0) return;
  const { pauses, effects } = readElsewhere(call, words);
  const cause =
    pauses[0]?.reason.replace(", which is outside the working directory", "") ??
    (effects.some(({ op }) => op === "delete") && `${words[0]} deletes files`);
  if (cause)
    call.pause(
      pauses[0]?.kind === "belay" ? "belay" : "no-image",
      `in a container, of which Belay keeps no images, ${cause}`,
    );
}

function start(call: Call, verb: string, args: string[], isService: boolean): void {
  const options = new Options(args, RUN_OPTIONS, true);
  const mounts = options
    .values("mount")
    .map(
      (mount) => `${/(?:source|src)=([^,]*)/.exec(mount)?.[1] ?? ""}:x:${/\b(readonly|ro)\b/.test(mount) ? "ro" : ""}`,
    );
  const sources = [...options.values("v volume"), ...mounts]
    .filter((volume) => volume.includes(":") && !/[:,]ro(,|$)/.test(volume))
    .map((volume) => volume.split(":")[0] ?? "");
  const folders = sources.filter((source) => /^\.|\//.test(source) || isUnknown(source));
  call.change("within", folders);
  if (options.has("privileged device")) call.pause("no-image", `${call.name} gives a container the machine's devices`);
  const keepsData = verb === "exec" || isService || sources.length > folders.length || options.has("volumes-from");
  const words = [...options.values("entrypoint"), ...options.operands.slice(1)];
  if (keepsData) runInContainer(call, words);
  else if (words.length > 0) {
    const remote = readElsewhere(call, words).pauses.find(({ kind }) => kind === "remote");
    if (remote) call.pause("remote", remote.reason);
  }
}

function docker(call: Call): void {
  const options = call.options(GLOBAL_OPTIONS, true);
  const isCompose = call.name.endsWith("compose") || options.operands[0] === "compose";
  const isGroup = /^(compose|container)$/.test(options.operands[0] ?? "");
  const words = isGroup ? new Options(options.operands.slice(1), GLOBAL_OPTIONS, true).operands : options.operands;
  const [verb = "", ...args] = words;
  if (verb === "" || READS.test(`${words.join(" ")} `)) return;
  const daemon = options.value("H host c context") ?? call.env("DOCKER_HOST") ?? "default";
  if (!/^(unix:|default$|desktop|colima|orbstack|rootless)/.test(daemon))
    return call.pause("remote", `${call.name} ${verb} changes another machine's containers`);
  call.survey.addOpaque(call.name);
  if (/^(run|exec|create)$/.test(verb)) return start(call, verb, args, isCompose);
  call.args.splice(0, Infinity, ...words);
  if (checkHazards(call, HAZARDS)) return;
  const own = new Options(args, "o output");
  if (/^(save|export)$/.test(verb)) call.change("put", own.values("o output"));
  if (verb === "cp" && !own.operands[1]?.includes(":")) call.change("within", own.operands.slice(1));
}

const KUBE_READS =
  /^(get|describe|logs|top|explain|version|diff|wait|events|api-\w+|cluster-info|port-forward|proxy|kustomize|completion|auth (can-i|whoami)|rollout (status|history)|config (view|get-\S+|current-context)|$)( |$)/;

function kubectl(call: Call): void {
  const options = call.options(
    "n s c f l o v namespace context cluster kubeconfig server user token as container filename selector output",
  );
  const [verb = ""] = options.operands;
  if (KUBE_READS.test(options.operands.join(" "))) return;
  if (verb === "exec" && call.args.includes("--"))
    return runRemotely(call, "a pod", call.args.slice(call.args.indexOf("--") + 1));
  if (verb === "cp" && options.operands[1]?.includes(":")) return call.change("within", options.operands.slice(2));
  if (isRehearsal(call)) return;
  if (verb === "config") call.pause("outside", `${call.name} config changes the user's settings`);
  else call.pause("remote", `${call.name} ${verb} changes a cluster`);
}

export const containers: Family = {
  "docker podman nerdctl docker-compose podman-compose": docker,
  "kubectl oc": kubectl,
  "kind minikube k3d vagrant colima multipass virsh": (call) => {
    if (
      !checkHazards(call, [
        [/(cluster )?(delete|destroy|purge|undefine) /, "no-image", "deletes a machine or a cluster, with its data"],
      ])
    )
      call.opaque();
  },
};
