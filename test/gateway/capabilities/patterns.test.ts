import { expect, test } from "vitest";
import { guardsOf, loadCatalog } from "../../../authority/capabilities/catalog.ts";
import { scratchFile } from "../../support/folder.ts";

/** The commands here are only ever classified. */
function classify(line, catalog = loadCatalog()) {
  const [guard] = guardsOf(catalog, line.split(" "));
  return guard && `${guard.name} ${guard.objection ? "never" : guard.context.join(" ")}`;
}

test.each([
  ["git push origin main", "git.push.protected origin:main"],
  ["git -C x --no-pager push -u origin topic:refs/heads/main", "git.push.protected origin:main"],
  ["git push origin topic heads/release/1", "git.push.protected origin:topic origin:release/1"],
  ["git push origin HEAD", "git.push.protected origin:*"],
  ["git push --all origin", "git.push.protected origin:*"],
  ["git push origin +main", "git.push.force origin:main"],
  ["git push origin topic --force-with-lease=topic", "git.push.force origin:topic"],
  ["git push -uf origin topic", "git.push.force origin:topic"],
  ["git push origin :topic", "git.push.force origin:topic"],
  ["git push origin -- +topic", "git.push.force origin:topic"],
  ["git push --mirror origin", "git.push.force origin:*"],
  ["gh pr merge 12 --squash --repo=acme/shop", "gh.pr.merge acme/shop#12"],
  ["gh repo delete acme/shop --yes", "gh.repo.delete acme/shop"],
  ["npm publish shop-1.0.0.tgz --tag next", "npm.publish npm publish shop-1.0.0.tgz --tag next"],
  ["wrangler secret delete KEY", "cloudflare.api wrangler secret delete KEY"],
  ["supabase db reset --linked", "supabase.admin supabase db reset --linked"],
  ["vercel deploy --yes --prod", "deploy.production vercel deploy --yes --prod"],
])("%s needs %s", (line, need) => {
  expect(classify(line)).toBe(need);
});

test.each([
  "git push",
  "git push --forc origin topic",
  "git push --receive-pack=x origin topic",
  "git push --exec x origin topic",
  "git push --repo=elsewhere origin topic",
  "git -c core.sshCommand=x push origin topic",
  "git --git-dir x push origin topic",
  "git --exec-path=x push origin topic",
  "git -c alias.p=push p origin main",
  "git send-pack origin main",
  "git-push origin main",
  "./git push origin main",
  "env A=1 git push origin main",
  "sh -c true;git push origin main",
  "gh -R acme/shop pr merge 12 --repo other/shop",
  "gh pr merge 12 --repo example.com/acme/shop",
  "gh pr merge 12 --repo acme/shop --body-file x",
  "gh api -X PUT repos/acme/shop/pulls/12/merge",
  "gh api --method=DELETE repos/acme/shop",
  "npm --registry http://localhost publish a.tgz",
  "npm publish",
  "npm pub",
  "npx wrangler@4 deploy",
  "wrangler deploy --config x",
  "curl https://api.cloudflare.com/client/v4/zones",
  "vercel --target=production",
])("no token lets this run: %s", (line) => {
  expect(classify(line)).toMatch(/ never$/);
});

test.each([
  "git push origin topic",
  "git push origin main:topic",
  "git stash push",
  "git -C push status",
  "git commit -m push",
  "gh pr view 12",
  "gh api repos/acme/shop/pulls/12",
  "npm install",
  "supabase db reset",
  "vercel",
  "echo git push origin main",
])("%s is not guarded", (line) => {
  expect(classify(line)).toBeUndefined();
});

test("a user's file, saved on Windows, adds a name and changes the protected branches", () => {
  const capabilities = {
    "k8s.apply": { commands: ["kubectl apply -f *.yaml"], options: ["--namespace shop-*"], ttl: "30s" },
    "git.push.protected": { branches: ["live"] },
  };
  const text = `\uFEFF${JSON.stringify({ version: 1, capabilities }, null, 2).replaceAll("\n", "\r\n")}`;
  const catalog = loadCatalog(scratchFile("capabilities.json", text));
  expect([catalog.get("k8s.apply")?.ttlMs, catalog.get("npm.publish")?.ttlMs]).toEqual([30e3, 300e3]);
  expect(classify("kubectl --namespace shop-eu apply -f a.yaml", catalog)).toMatch(/^k8s.apply kubectl/);
  for (const line of ["--namespace bank apply -f a.yaml", "apply -f --kubeconfig=a.yaml", "apply -f a.yaml b.yaml"])
    expect(classify(`kubectl ${line}`, catalog)).toBe("k8s.apply never");
  expect(classify("git push origin live", catalog)).toBe("git.push.protected origin:live");
  expect(classify("git push origin main", catalog)).toBeUndefined();
});

test.each([
  [`{"a": {"command": ["x"]}}`, `key "capabilities.a.command" is not known`],
  [`{"a": {"commands": []}}`, `key "capabilities.a.commands" must not be empty`],
  [`{"a": {"commands": ["./deploy"]}}`, `key "capabilities.a.commands.0" must start with a program's name`],
  [`{"a": {"commands": ["x"], "secrets": ["A=b"]}}`, `key "capabilities.a.secrets.0" must be a variable's name`],
  [`{"a": {"commands": ["x"], "ttl": "soon"}}`, `key "capabilities.a.ttl" must be a duration`],
  [`{"a": {}, "a": {}}`, `key "capabilities.a" is given twice`],
  [`{"a": 1}`, `key "capabilities.a" must be an object`],
  [`{"sql.migrate": {}}`, `key "capabilities.sql.migrate" must not start with`],
  [`{\n"a" 1}`, "line 2 is not valid JSON"],
])("the file %s is refused", (capabilities, problem) => {
  const file = scratchFile("capabilities.json", `{"capabilities": ${capabilities}}`);
  expect(() => loadCatalog(file)).toThrow(`Capabilities file ${file}: ${problem}`);
});
