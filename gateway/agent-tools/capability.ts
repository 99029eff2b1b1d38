import { covers, grantWords, usableGrants } from "../../authority/grant-requests.ts";
import { SQL_MIGRATE } from "../../authority/sql-grants.ts";
import { UsageError } from "../../base/errors.ts";
import type { GrantRequest } from "../../ledger/approvals/grant-requests.ts";
import { isTablePattern } from "../../policy/table-pattern.ts";
import { notify } from "../../recovery/notifications.ts";
import type { Call } from "./tool.ts";

export async function requestCapability(call: Call, asked: Omit<GrantRequest, "run" | "at">) {
  const { ledger, catalog, settings, log, origin } = call;
  const [{ name, scope }, { run }] = [asked, origin];
  const names = [SQL_MIGRATE, ...catalog.keys()];
  if (!names.includes(name))
    throw new UsageError(`There is no capability ${name}. The names are: ${names.join(", ")}.`);
  if (name === SQL_MIGRATE && !scope.every(isTablePattern))
    throw new UsageError(`The scope of ${name} is a list of tables, such as public.order*.`);

  const request = { ...asked, run };
  const grants = await usableGrants(ledger, run, name);
  const use = name === SQL_MIGRATE ? "Send the held SQL again." : `Run the command as: belay exec ${name} -- COMMAND`;
  if (covers(grants, request)) return { status: "granted", grants, next: use };

  const command = `belay ${grantWords(request)}`;
  if (await ledger.requestGrant(request)) {
    const text = `Run ${run} asks for ${name}. To grant it: ${command}`;
    log.warn(text);
    // A chat would render the agent's own words, links and mentions included, so they stay out of `text`.
    const summary = `Run ${run} asks for ${name}. To decide: belay grants requests`;
    const event = { event: "capability-request", text: summary, ...request, command };
    void notify({ settings, ledger, log }, event, { page: "capabilities" });
  }
  const next = "Show the command to the person you work for, and wait. Calling this again tells whether it is granted.";
  return { status: "requested", command, grants, next };
}
