import { hostAndPort } from "../../../base/address.ts";
import { Failure } from "../../../base/errors.ts";
import { otherGateway, readGatewayRecord } from "../../../base/home.ts";
import { operatorToken } from "../../../base/operator-token.ts";
import { homeOf } from "../../../base/settings.ts";
import { Variables } from "../../../base/variables.ts";
import { consolePass, PASS_HOURS } from "../../../control/console/access.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { paint, report } from "../../output.ts";
import { reachableHost } from "../../run-environment.ts";

async function link(options: GlobalOptions): Promise<void> {
  const variables = new Variables(process.env, options.config);
  const home = homeOf(variables);
  const gateway = otherGateway(home);
  if (!gateway)
    throw new Failure(`No gateway is running from ${home}. Start one with "belay protect", or set BELAY_HOME.`);
  const record = readGatewayRecord(home);
  // Browsers offer no passkey to an IP address, but a certificate may name only that.
  const host = reachableHost(gateway.host).replace(/^(127\.0\.0\.1|::1)$/, (address) =>
    record?.tls ? address : "localhost",
  );
  const local = `${record?.tls ? "https" : "http"}://${hostAndPort(host, gateway.httpPort)}/console/`;
  const address = record?.settings.consoleUrl ?? local;
  // A browser sends nothing after the # to any server.
  const url = `${address}#pass=${consolePass(operatorToken(variables, home))}`;
  report(options, { url }, () => [
    url,
    paint(
      "dim",
      `For ${PASS_HOURS} hours, whoever has this link can read what agents sent and the rows that they changed.`,
    ),
  ]);
}

export const command = new BelayCommand("console")
  .description("print a link that opens the running gateway's console")
  .examples("console")
  .runs(link);
