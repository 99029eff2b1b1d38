import { chownSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { Cluster } from "../../../../cli/local/cluster.ts";
import { certificateFolder } from "./certificates.ts";

export const PASSWORD = "upstream-secret";

const HBA = `
local     all all                     scram-sha-256
host      all by_md5      127.0.0.1/32 md5
host      all by_password 127.0.0.1/32 password
host      all by_trust    127.0.0.1/32 trust
hostssl   all by_cert     127.0.0.1/32 cert
hostnossl all tls_only    127.0.0.1/32 reject
hostssl   all plain_only  127.0.0.1/32 reject
host      all all         127.0.0.1/32 scram-sha-256
`;

const ROLES = `
  create role by_scram login password '${PASSWORD}';
  create role by_password login password '${PASSWORD}';
  create role tls_only login password '${PASSWORD}';
  create role plain_only login password '${PASSWORD}';
  create role no_room login password '${PASSWORD}' connection limit 0;
  create role by_trust login;
  create role by_cert login;
  set password_encryption = md5;
  create role by_md5 login password '${PASSWORD}';
  revoke connect on database template1 from public;
`;

/** A Postgres with a certificate for "localhost", and a role for each way of logging in. */
export async function startSecureCluster() {
  const certificates = certificateFolder();
  const folder = mkdtempSync(join(tmpdir(), "belay-"));
  const cluster = new Cluster(folder);
  cluster.create(PASSWORD);

  const { uid, gid } = statSync(folder);
  const { cert, key } = certificates.issue("localhost");
  const files = { "pg_hba.conf": HBA, "server.crt": cert, "server.key": key, "root.crt": certificates.authority.cert };
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, "data", name);
    writeFileSync(path, content, { mode: 0o600 });
    chownSync(path, uid, gid);
  }
  await cluster.start({ fsync: "off", ssl: "on", ssl_ca_file: "root.crt", unix_socket_directories: folder });

  const admin = new pg.Client(cluster.url("postgres"));
  await admin.connect();
  await admin.query(ROLES);
  return {
    certificates,
    admin,
    socketFolder: folder,
    url: (user: string, query = "", { host = "127.0.0.1", password = PASSWORD, database = "postgres" } = {}) =>
      `postgresql://${user}:${encodeURIComponent(password)}@${host}:${admin.port}/${database}?${query}`,
    stop: async () => {
      await admin.end();
      cluster.stop("immediate");
      rmSync(folder, { recursive: true });
      certificates.remove();
    },
  };
}
