import type { Call, Family } from "../call.ts";
import { checkHazards, deploys, type Hazard, installs, publishes, resets, subcommands } from "./subcommands.ts";

interface Tool {
  hazards?: Hazard[];
  /** Subcommands that write nothing. */
  reads?: RegExp;
  /** Options that name the folder to work in, and where to write. */
  folder?: string;
  outputs?: string;
}

/** The values of some options, found without knowing the program's other options. */
export function valuesOf({ args }: Call, names: string): string[] {
  const flags = names.split(" ");
  return args.flatMap((arg, at) => {
    const [flag = "", ...value] = arg.split("=");
    return names && flags.includes(flag) ? (value.length > 0 ? [value.join("=")] : args.slice(at + 1, at + 2)) : [];
  });
}

/** A program that runs the project's own code, and writes in the folder where it works. */
export const tool =
  ({ hazards = [], reads, folder = "", outputs = "" }: Tool = {}) =>
  (call: Call): void => {
    for (const each of valuesOf(call, folder)) call.enter(each);
    if (checkHazards(call, hazards) || reads?.test(subcommands(call)[0] ?? "")) return;
    call.change("within", [".", ...valuesOf(call, outputs).filter((path) => path !== "-")]);
    call.opaque();
  };

/** Rewrites its operands: always, or when given one of `writes`. */
const formatter = (writes?: RegExp) => (call: Call) => {
  const paths = call.options("c config ignore-path plugin style rcfile").operands;
  const rewrites = writes
    ? call.args.some((arg) => writes.test(arg))
    : !call.args.some((arg) => /^--(check|diff)/.test(arg));
  if (rewrites) call.change("within", paths.length > 0 ? paths : ["."]);
  call.opaque();
};

/** It runs none of the project's code, so it writes only its operands and its `cache`. */
const plainFormatter = (rewrites: (line: string) => boolean, cache?: string) => (call: Call) => {
  const { operands } = call.options("config line-length select ignore exclude target-version");
  const paths = operands.slice(call.name === "ruff" ? 1 : 0);
  call.change("update", [cache]);
  if (!rewrites(` ${call.args.join(" ")} `)) return call.see("file", paths);
  for (const path of paths.length > 0 ? paths : ["."]) call.change(/^\.\/?$/.test(path) ? "within" : "update", [path]);
};

const isCheck = (line: string) => / --(check|diff) /.test(line);

const RAILS: Hazard[] = [
  resets(/(\S+ )*db:(drop|reset|purge|truncate_all|schema:load|migrate:reset|seed:replant)\b/),
  publishes(/release /),
];

export const tools: Family = {
  "make gmake ninja just": tool({ folder: "-C --directory", outputs: "DESTDIR PREFIX prefix" }),
  cmake: (call) => {
    const isSystemWide = call.args.includes("--install") && valuesOf(call, "--prefix").length === 0;
    if (isSystemWide && !call.env("DESTDIR"))
      call.pause("outside", "cmake --install writes outside the working directory");
    tool({ outputs: "-B --build --prefix" })(call);
  },
  "gcc g++ cc c++ clang clang++ rustc ld javac tsc esbuild swc babel pandoc": tool({
    outputs: "-o -d --out-dir --outDir --outdir --outfile --output",
  }),
  "vite webpack rollup next turbo nx jest vitest mocha pytest tox meson bazel ctest": tool({
    outputs: "--outDir --output-path --basetemp",
  }),
  cargo: tool({
    hazards: [publishes(/(publish|yank|owner) /), installs(/(install|uninstall) (?!.*--(root|list))/)],
    reads: /^(search|version|help) /,
    folder: "-C",
    outputs: "--target-dir --root --manifest-path",
  }),
  go: tool({
    hazards: [installs(/(install |env .*-w |clean .*-modcache)/)],
    reads: /^(version|env|doc|help) /,
    folder: "-C",
    outputs: "-o",
  }),
  "mvn mvnw": tool({ hazards: [publishes(/(\S+ )*(deploy|release:perform) /), resets(/(\S+ )*flyway:clean /)] }),
  "gradle gradlew sbt": tool({
    hazards: [publishes(/(\S+ )*(\S*:)?publish(?!ToMavenLocal|Local)\w* /), resets(/(\S+ )*flywayClean /)],
    folder: "-p",
  }),
  dotnet: tool({
    hazards: [publishes(/nuget (push|delete) /), resets(/ef database drop /), installs(/tool .* (-g|--global) /)],
    outputs: "-o --output",
  }),
  mix: tool({ hazards: [publishes(/hex\.(publish|retire) /), resets(/ecto\.(drop|reset) /)] }),
  "dart flutter pod": tool({ hazards: [publishes(/(pub publish|trunk (push|delete)) /)] }),
  "twine vsce ovsx lerna changeset goreleaser": tool({
    hazards: [publishes(/(upload|publish|unpublish|release(?!.*--snapshot)) /)],
  }),
  "semantic-release np release-it gh-pages": (call) => {
    if (!call.args.includes("--dry-run")) call.pause("remote", `${call.name} publishes a release`);
  },
  "gofmt shfmt": plainFormatter((line) => / (-[a-z]*w[a-z]*|--write) /.test(line)),
  black: plainFormatter((line) => !isCheck(line)),
  "prettier goimports clang-format eslint oxlint biome stylelint rubocop": formatter(
    /^(-[wiaA]|--(write|fix|apply|autocorrect))/,
  ),
  ruff: (call) =>
    /^(check|format)$/.test(call.args[0] ?? "") && !call.options().has("o output-file cache-dir")
      ? plainFormatter((line) => / (format|--fix\S*|--add-noqa) /.test(line) && !isCheck(line), ".ruff_cache")(call)
      : formatter(/^(format|--fix)$/)(call),
  "isort rustfmt": formatter(),
  "virtualenv venv": (call) => {
    call.change("within", call.options("p python prompt").operands);
    call.opaque();
  },
  openssl: (call) => {
    call.change("put", valuesOf(call, "-out -keyout"));
    if (call.args[0] === "ca") call.opaque();
  },
  "ssh-keygen": (call) => {
    const options = call.options("f t b C N R F");
    if (!options.has("l y F")) call.change("put", [options.value("f") ?? `${call.env("HOME")}/.ssh`]);
  },

  prisma: tool({ hazards: [resets(/migrate reset |db push .*--(force-reset|accept-data-loss)/)] }),
  "drizzle-kit": tool({ hazards: [resets(/push .*--force/)] }),
  "rails rake": tool({ hazards: RAILS }),
  "sequelize sequelize-cli typeorm knex": tool({
    hazards: [resets(/(db:drop|db:migrate:undo:all|schema:drop|migrate:rollback .*--all) /)],
  }),
  "manage.py django-admin": tool({ hazards: [resets(/(flush|reset_db|migrate \S+ zero) /)] }),
  artisan: tool({ hazards: [resets(/(migrate:(fresh|reset|refresh)|db:wipe) /)] }),
  "alembic flyway liquibase dbmate goose sqlx diesel atlas": tool({
    hazards: [resets(/(downgrade base|clean|drop-?[aA]ll|drop|reset|database (drop|reset)|schema clean) /)],
  }),
  "cap kamal mina fab dep": tool({ hazards: [deploys(/(\S+ )?(deploy|redeploy|rollback|remove)\b/)] }),
};
