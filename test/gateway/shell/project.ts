import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll } from "vitest";
import { classifyCommand, type CommandContext } from "../../../gateway/shell/classify/classify.ts";

const RUN = {
  BELAY_RUN: "r_1",
  BELAY_GATEWAY_URL: "http://r_1:run-secret@127.0.0.1:7481",
  DATABASE_URL: "postgresql://r_1:run-secret@127.0.0.1:7432/shop",
  PGHOST: "127.0.0.1",
  PGPORT: "7432",
  PGUSER: "r_1",
  AWS_ENDPOINT_URL: "http://127.0.0.1:7900",
  AWS_ENDPOINT_URL_S3: "http://127.0.0.1:7900",
};

/** A home with a project in it. Commands are only classified here, never run. */
export function makeProject() {
  const top = realpathSync(mkdtempSync(join(tmpdir(), "belay-test-")));
  afterAll(() => rmSync(top, { recursive: true, force: true }));
  const home = join(top, "home");
  const root = join(home, "app");
  const files = {
    "app/lib/one.js": "",
    "app/lib/deep/two.js": "",
    "app/out/bundle.js": "",
    "app/todo.txt": "",
    "app/.env": "DATABASE_URL=postgres://db.example.com/shop\n",
    "app/job.sh": "",
    "app/web/package.json": JSON.stringify({
      scripts: {
        preship: "npm run wipe",
        ship: "tsc",
        wipe: "prisma migrate reset",
        clean: "rm -rf $OUT",
        test: "npm test",
      },
    }),
    "app/hooked/.git/hooks/pre-commit": "",
    "app/.claude/settings.json": "{}",
    "app/.git/HEAD": "ref: refs/heads/topic\n",
    "app/.git/refs/remotes/origin/HEAD": "ref: refs/remotes/origin/live\n",
    "app/.git/config": '[alias]\n\tshove = push --force\n\tst = status\n\tnuke = "!rm -rf ~/papers"\n',
    "site/.git/HEAD": "ref: refs/heads/main\n",
    "papers/thesis.txt": "",
    "state/authority.key": "",
    "state/ledger.db": "",
    "state/gateway.json": "{}",
    "app/.git/worktrees/fix/gitdir": `${home}/app-fix/.git\n`,
  };
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(dirname(join(home, file)), { recursive: true });
    writeFileSync(join(home, file), text);
  }
  const links = { away: "../papers", near: "lib/deep", thesis: "../papers/thesis.txt", "lib/exit": home, loop: "loop" };
  for (const [link, target] of Object.entries(links)) symlinkSync(target, join(root, link));

  const context: CommandContext = {
    shell: "bash",
    cwd: root,
    cwdIsCertain: true,
    root,
    env: { HOME: home, PATH: "/usr/bin", ...RUN },
    allow: [],
    ownPaths: [join(home, "state")],
    secretPaths: [join(home, "state")],
  };
  const read = (command: string, changes: Partial<CommandContext> = {}) =>
    classifyCommand(command, { ...context, ...changes });
  const kinds = (command: string, changes: Partial<CommandContext> = {}) => [
    ...new Set(read(command, changes).pauses.map(({ kind }) => kind)),
  ];
  return { home, root, context, read, kinds };
}
