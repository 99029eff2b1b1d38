import { index, integer, numeric, pgEnum, pgTable, serial, text } from "drizzle-orm/pg-core";

export const tier = pgEnum("tier", ["basic", "gold"]);

export const customers = pgTable("customers", {
  id: serial().primaryKey(),
  email: text().notNull().unique(),
  phone: text(),
  tier: tier().default("basic"),
});

export const invoices = pgTable(
  "invoices",
  {
    id: integer().primaryKey().generatedAlwaysAsIdentity(),
    customerId: integer("customer_id").references(() => customers.id),
    total: numeric({ precision: 10, scale: 2 }).notNull(),
  },
  (table) => [index("invoices_by_customer").on(table.customerId)],
);
