import { lstatSync, readdirSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { isSocketFolder, parseBackendUrl } from "../../base/backend.ts";
import { loginUrls } from "../../base/database-settings.ts";
import { configFolder, keyFileIn } from "../../base/key-file.ts";
import type { Settings } from "../../base/settings.ts";
import type { Environment } from "../../base/variables.ts";
import { isWithin, realPath } from "../../gateway/shell/paths.ts";
import { withoutCredentials, withoutSecrets } from "../run-environment.ts";
import type { SandboxSettings } from "./settings.ts";

const words = (text: string) => text.trim().split(/\s+/);

const IN_HOME = words(`
  .aws .azure .boto .s3cfg .mc .oci .kube .docker .fly .supabase .pulumi/credentials.json .vault-token
  .terraformrc .terraform.d/credentials.tfrc.json .wrangler .local/share/com.vercel.cli .local/share/keyrings
  .pgpass .pg_service.conf .postgresql .psql_history .my.cnf .mylogin.cnf
  .ssh .gnupg .netrc .git-credentials .npmrc .pypirc .cargo/credentials.toml .password-store
  .bash_history .zsh_history`);
const IN_CONFIG = words("gcloud gh glab-cli doctl rclone stripe neonctl hcloud netlify .wrangler git/credentials");
const FILE_VARIABLES = words(`
  AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS
  CLOUDSDK_CONFIG AZURE_CONFIG_DIR KUBECONFIG DOCKER_CONFIG PGPASSFILE PGSERVICEFILE PGSSLKEY NETRC`);

/** Logins of clouds and databases, and the addresses of sockets that are out of reach. */
const CREDENTIAL_NAMES = new RegExp(
  `^(${words(String.raw`
    AWS_(ACCESS_KEY\w*|SECRET\w*|SESSION_TOKEN|SECURITY_TOKEN|CONTAINER_\w+|(DEFAULT_)?PROFILE)
    (AZURE|ARM)_(CLIENT_\w+|ACCESS_KEY|STORAGE_\w+) GOOGLE_(CREDENTIALS|OAUTH_ACCESS_TOKEN) CLOUDSDK_AUTH_\w+
    (CLOUDFLARE|DIGITALOCEAN|HCLOUD|FLY|VERCEL|NETLIFY|SUPABASE|NEON|HEROKU|VAULT)_\w*(TOKEN|API_KEY) TF_TOKEN_\w+
    PGPASSWORD MYSQL_PWD SSH_AUTH_SOCK DOCKER_HOST DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR
    ${FILE_VARIABLES.join(" ")}`).join("|")})$`,
);

export const withoutLogins = (env: Environment): Environment =>
  Object.fromEntries(Object.entries(env).filter(([name]) => !CREDENTIAL_NAMES.test(name)));

/** Deep enough for the packages of a monorepo. */
const DOTENV_DEPTH = 4;

function dotenvFiles(folder: string, depth: number): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (!entry.isDirectory()) return /^\.env|\.env$/.test(entry.name) ? [path] : [];
      return depth > 0 && !/^(node_modules|\.git)$/.test(entry.name) ? dotenvFiles(path, depth - 1) : [];
    });
  } catch {
    // What Belay cannot list, the run cannot either.
    return [];
  }
}

/** The project's dotenv files that hold a backend's real login. */
function tellingDotenvFiles(root: string, settings: Settings, secrets: string[]): string[] {
  const values = [...secrets, settings.s3?.secretAccessKey ?? ""];
  return dotenvFiles(root, DOTENV_DEPTH)
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .filter((file) => {
      const text = readFileSync(file, "utf8");
      const lines = [...text.matchAll(/(\w+)\s*=\s*["']?([^\s"']+)/g)].map(([, name = "", value]) => [name, value]);
      const found = Object.fromEntries(lines.filter(([name = ""]) => !/^(PGSSL|PGREQUIRE)/.test(name)));
      const kept = withoutSecrets(withoutCredentials(found, loginUrls(settings)), { names: [], values });
      return Object.keys(kept).length < Object.keys(found).length;
    });
}

/** A read-only mount does not keep anyone from connecting to a socket in it. */
function hostSockets(): string[] {
  const listed = readFileSync("/proc/net/unix", "utf8").matchAll(/^(?:\S+ +){7}(\/.*)$/gm);
  const isSocket = (path: string) => {
    try {
      return lstatSync(path).isSocket();
    } catch {
      return false;
    }
  };
  return [...new Set([...listed].map(([, path = ""]) => path))].filter(isSocket);
}

/** The whole folder where that can be, since a server that restarts makes a new socket. */
function backendSockets(settings: Settings, root: string): string[] {
  return loginUrls(settings)
    .map((url) => parseBackendUrl(url, "The backend URL"))
    .filter(({ host }) => isSocketFolder(host))
    .map(({ host, port }) =>
      [root, homedir(), "/tmp"].some((needed) => isWithin(realPath(host), needed))
        ? join(host, `.s.PGSQL.${port}`)
        : host,
    );
}

/** All that a sandboxed run must not see. `secrets` are the values that only the gateway may hold. */
export function hiddenPaths(
  { root, variables, config, hidden }: SandboxSettings,
  settings: Settings,
  secrets: string[],
) {
  const env = variables.all();
  const configs = [join(homedir(), ".config"), env.XDG_CONFIG_HOME].filter((folder) => folder !== undefined);
  const clientKeys = loginUrls(settings).map((url) => /[?&]sslkey=([^&]+)/.exec(url)?.[1]);
  return [
    settings.home,
    configFolder(),
    keyFileIn(variables),
    variables.path("TLS_KEY"),
    config,
    ...clientKeys.map((file) => file && decodeURIComponent(file)),
    ...IN_HOME.map((path) => join(homedir(), path)),
    ...configs.flatMap((folder) => IN_CONFIG.map((path) => join(folder, path))),
    ...FILE_VARIABLES.flatMap((name) => env[name]?.split(delimiter)),
    ...tellingDotenvFiles(root, settings, secrets),
    ...backendSockets(settings, root),
    ...hostSockets(),
    ...hidden,
  ].flatMap((path) => (path ? resolve(path) : []));
}
