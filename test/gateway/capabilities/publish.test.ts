import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { git, program, repositoryIn, SECRET, startBroker } from "./scene.ts";

const PUSH = "git.push.protected";

/** Stands in for a git host or a package registry, and notes the logins that it is sent. */
async function host(status) {
  const logins = [];
  const server = createServer((request, response) => {
    logins.push(request.headers.authorization);
    request.resume().on("end", () => response.writeHead(status).end("{}"));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { logins, url: `http://127.0.0.1:${server.address().port}` };
}

test("a push arrives without running any hook or setting of the agent's repository", async () => {
  const { cwd, exec, grant } = await startBroker();
  const bare = repositoryIn(cwd);
  const marker = join(cwd, "ran");
  const trap = `require("fs").writeFileSync(${JSON.stringify(marker)}, "")`;
  program(join(cwd, ".git/hooks"), "reference-transaction", trap);
  const hook = program(join(cwd, ".git/hooks"), "pre-push", trap);
  for (const key of ["remote.origin.receivepack", "core.fsmonitor", "core.sshCommand"]) git(cwd, "config", key, hook);
  git(cwd, "config", "remote.origin.push", "+refs/heads/main:refs/heads/elsewhere");
  mkdirSync(join(cwd, "src"));

  const push = ["git", "-C", "src", "push", "origin", "main"];
  await expect(exec(PUSH, push)).rejects.toThrow("holds no grant");
  await grant(PUSH, { scope: ["origin:main"] });
  expect(await exec(PUSH, push)).toMatchObject({ exitStatus: 0 });
  expect(git(bare, "for-each-ref", "--format=%(refname) %(objectname)")).toBe(
    `refs/heads/main ${git(cwd, "rev-parse", "main")}`,
  );
  expect(existsSync(marker)).toBe(false);
});

test("rewriting history takes the grant to force, and a lease still holds", async () => {
  const { cwd, exec, grant } = await startBroker();
  const bare = repositoryIn(cwd);
  git(cwd, "push", "origin", "main");
  git(cwd, "commit", "--amend", "--allow-empty", "-m", "second");
  await grant(PUSH);
  expect(await exec(PUSH, ["git", "push", "origin", "main"])).toMatchObject({ exitStatus: 1 });
  await expect(exec(PUSH, ["git", "push", "origin", "+main"])).rejects.toThrow("not a command that");

  await grant("git.push.force");
  const forced = () => exec("git.push.force", ["git", "push", "--force-with-lease", "origin", "main"]);
  expect(await forced()).toMatchObject({ exitStatus: 0 });
  git(cwd, "commit", "--amend", "--allow-empty", "-m", "third");
  expect((await forced()).stderr).toContain("stale info");
  expect(git(bare, "log", "--format=%s")).toBe("second");
});

test("the token goes to a listed remote, and not to where the agent points origin", async () => {
  const [listed, other] = [await host(403), await host(403)];
  const { cwd, exec, grant } = await startBroker(
    { [PUSH]: { remotes: [`${listed.url}/acme/*`] } },
    { GIT_TOKEN: SECRET },
  );
  const bare = repositoryIn(cwd);
  await grant(PUSH);
  const pushTo = (url) => {
    git(cwd, "remote", "set-url", "origin", url);
    return exec(PUSH, ["git", "push", "origin", "main"]);
  };
  for (const url of [`${other.url}/acme/shop`, `${listed.url}/acme/../bank`, bare])
    await expect(pushTo(url)).rejects.toThrow("not one of the capability's remotes");
  git(cwd, "config", "http.proxy", other.url);
  await pushTo(`${listed.url}/acme/shop`);
  expect([listed.logins, other.logins]).toEqual([[`Basic ${btoa(`x-access-token:${SECRET}`)}`], []]);
});

test("npm publishes a tarball to the gateway's registry, whatever the project says", async () => {
  const [registry, other] = [await host(200), await host(200)];
  const { cwd, exec, grant } = await startBroker({}, { NPM_TOKEN: SECRET, NPM_CONFIG_REGISTRY: registry.url });
  mkdirSync(join(cwd, "package"));
  const manifest = { name: "belay-test-fixture", version: "1.0.0", scripts: { prepublishOnly: "exit 9" } };
  writeFileSync(join(cwd, "package/package.json"), JSON.stringify(manifest));
  writeFileSync(join(cwd, ".npmrc"), `registry=${other.url}\n`);
  execFileSync("tar", ["-czf", "shop.tgz", "package"], { cwd });
  await grant("npm.publish");
  expect(await exec("npm.publish", ["npm", "publish", "shop.tgz"])).toMatchObject({ exitStatus: 0 });
  expect([registry.logins.at(-1), other.logins]).toEqual([`Bearer ${SECRET}`, []]);
});
