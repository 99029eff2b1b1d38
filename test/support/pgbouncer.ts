export { runPgBouncer as startPgBouncer } from "../../bench/pgbouncer.ts";
