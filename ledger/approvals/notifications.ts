import { now, type Store, type Tables } from "../storage/tables.ts";

export type Notification = Tables["notification"];

/** The outbox. A notification stays in it until it has been delivered, or is given up. */
export function notificationRecords(store: Store) {
  return {
    async add(notification: Notification): Promise<void> {
      await store.insertInto("notification").values(notification).execute();
    },

    due: (limit: number): Promise<Notification[]> =>
      store.selectFrom("notification").selectAll().where("dueAt", "<=", now()).orderBy("at").limit(limit).execute(),

    /** Of gateways that race for one attempt, one gets true. */
    async claim({ id, attempts }: Notification, dueAt: string): Promise<boolean> {
      const unclaimed = store.updateTable("notification").where((where) => where.and({ id, attempts }));
      return (
        (
          await unclaimed
            .set({ attempts: attempts + 1, dueAt })
            .returning("id")
            .execute()
        ).length > 0
      );
    },

    async postpone(id: string, dueAt: string): Promise<void> {
      await store.updateTable("notification").set({ dueAt }).where("id", "=", id).execute();
    },

    async remove(id: string): Promise<void> {
      await store.deleteFrom("notification").where("id", "=", id).execute();
    },
  };
}
