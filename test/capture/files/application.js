// Keeps a database open, and runs the SQL that it is sent.
import Database from "better-sqlite3";

const database = new Database(process.argv[2]);
process.on("message", (sql) =>
  process.send(sql.startsWith("select") ? database.prepare(sql).pluck().all() : Boolean(database.exec(sql))),
);
process.on("disconnect", () => database.close());
