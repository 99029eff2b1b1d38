import { type Backend, describeBackend } from "../../../base/backend.ts";
import { isLoginRejection, ConnectError } from "../../../base/connect-attempts.ts";
import { Failure } from "../../../base/errors.ts";
import type { Report } from "../wire/report.ts";
import { decodeError } from "./login-reply.ts";

/** The gateway could not log in to Postgres. `message` is for the operator; `report` is for the agent. */
export class LoginFailure extends Failure {
  readonly report: Report;

  constructor(backend: Backend, cause: string, report?: Report) {
    super(`cannot connect to Postgres at ${describeBackend(backend)}: ${cause}`);
    this.report = report ?? {
      severity: "FATAL",
      // Not the server's 28P01, which would tell the agent that its own password was wrong.
      code: "08001",
      message: `belay: the gateway cannot connect to Postgres: ${cause}`,
      hint: 'Your own login was accepted. Ask the operator to run "belay doctor".',
    };
  }
}

/** Sorts an ErrorResponse during login: the agent's to see as it is, or a fault in the gateway's own login. */
export function failureFromServer(
  backend: Backend,
  frame: Buffer,
  authenticated: boolean,
): LoginFailure | ConnectError {
  const { code = "XX000", message, detail, hint, routine } = decodeError(frame);
  // Too many connections, out of memory, starting up or shutting down.
  const aboutCapacity = code.startsWith("53") || code.startsWith("57");
  // A missing CONNECT privilege has the code of a forbidden setting; only the routine tells them apart.
  const aboutOurLogin = !authenticated || isLoginRejection(code) || code === "3D000" || routine === "CheckMyDatabase";
  // PgBouncer turns a parameter down before it asks for the password.
  const aboutParameter = message.includes("unsupported startup parameter");
  if (aboutOurLogin && !aboutCapacity && !aboutParameter)
    return new ConnectError(message, { retry: !authenticated && isLoginRejection(code) });
  return new LoginFailure(backend, message, { severity: "FATAL", code, message, detail, hint });
}
