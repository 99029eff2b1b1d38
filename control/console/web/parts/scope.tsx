import { useContext } from "preact/hooks";
import type { Questions } from "../api.ts";
import { Field, Form, TimeField, timeOf } from "./fields.tsx";
import { Status } from "./words.tsx";

/** Which of a run's changes are meant. It is not in the address, so that no link can choose for the operator. */
export type Scope = Pick<Questions["plan"], "tables" | "columns" | "where" | "since" | "until" | "exact">;

const listOf = (typed: string[] | undefined) =>
  typed
    ?.flatMap((text) => text.split(","))
    .map((name) => name.trim())
    .filter(Boolean);

export function ScopeForm({ onScope, forUndo = false }: { onScope: (scope: Scope) => void; forUndo?: boolean }) {
  const isSignedIn = useContext(Status)?.signedInAs !== undefined;
  const choose = ({ tables, columns, where, since, until, exact }: Record<string, string[] | undefined>) =>
    onScope({
      tables: listOf(tables),
      columns: listOf(columns),
      where: where?.[0],
      since: timeOf(since?.[0]),
      until: timeOf(until?.[0]),
      exact: exact && true,
    });
  return (
    <details class="card">
      <summary>Choose a part of it</summary>
      <Form onValues={choose}>
        <Field label="Tables or buckets" name="tables" placeholder="products, orders" />
        <Field label="Columns" name="columns" placeholder="price" />
        <Field
          label="Rows of one table"
          name="where"
          placeholder={isSignedIn ? "id < 100" : "sign in with a passkey for this"}
          disabled={!isSignedIn}
        />
        <TimeField label="From" name="since" />
        <TimeField label="Until" name="until" />
        <div class="buttons">
          <button>Use this part</button>
          {forUndo && (
            <label>
              <input type="checkbox" name="exact" /> Exact: wind stamps and logs back too
            </label>
          )}
        </div>
      </Form>
    </details>
  );
}
