import { pgEnum, pgTable, serial, text } from "drizzle-orm/pg-core";

export const tier = pgEnum("tier", ["basic", "gold"]);

export const customers = pgTable("customers", {
  id: serial().primaryKey(),
  email: text().notNull().unique(),
  tier: tier().default("basic"),
});
