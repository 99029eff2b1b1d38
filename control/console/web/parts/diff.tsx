import { printable } from "../../../../base/text.ts";
import type { RowChange, Values } from "../../../../capture/undo-plan.ts";
import type { SchemaDiff } from "../../../../capture/postgres/schema/diff.ts";

const LONGEST_VALUE = 300;

export type Version = [label: string, tone: string, values: Values];

function Value({ value }: { value: string | null | undefined }) {
  if (value === undefined) return null;
  if (value === null || value === "") return <i>{value === null ? "NULL" : "empty"}</i>;
  return (
    <bdi>
      {printable(value.slice(0, LONGEST_VALUE))}
      {value.length > LONGEST_VALUE && <i> … cut</i>}
    </bdi>
  );
}

/** Each group holds the versions of one row. The cells in which they differ stand out. */
export function Versions({ title, groups }: { title: string; groups: Version[][] }) {
  const columns = [...new Set(groups.flat().flatMap(([, , values]) => Object.keys(values)))];
  const cell = (values: Values, column: string) => (Object.hasOwn(values, column) ? values[column] : undefined);
  const differs = (group: Version[], column: string) =>
    new Set(group.map(([, , values]) => cell(values, column))).size > 1;
  return (
    <figure class="diff">
      <figcaption>{title}</figcaption>
      <div class="scroll" tabIndex={0} role="group" aria-label={title}>
        <table>
          <thead>
            <tr>
              <td />
              {columns.map((column) => (
                <th key={column}>{printable(column)}</th>
              ))}
            </tr>
          </thead>
          {groups.map((group, at) => (
            <tbody key={at}>
              {group.map(([label, tone, values]) => (
                <tr key={label} class={tone}>
                  <th scope="row">{label}</th>
                  {columns.map((column) => (
                    <td key={column} class={differs(group, column) ? "changed" : undefined}>
                      <Value value={cell(values, column)} />
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          ))}
        </table>
      </div>
    </figure>
  );
}

const versionsOf = ({ key, from, to }: RowChange): Version[] => [
  ...(from ? [["−", "bad", { ...key, ...from }] satisfies Version] : []),
  ...(to ? [["+", "good", { ...key, ...to }] satisfies Version] : []),
];

export const RowDiff = ({ rows }: { rows: RowChange[] }) => (
  <>
    {[...new Set(rows.map(({ table }) => table))].map((table) => (
      <Versions key={table} title={table} groups={rows.filter((row) => row.table === table).map(versionsOf)} />
    ))}
  </>
);

export const SchemaChange = ({ dropped, added, altered, inverse }: SchemaDiff) => (
  <figure class="diff">
    <ul>
      {dropped.map((label) => (
        <li key={label} class="bad">
          <b>−</b> {label}
        </li>
      ))}
      {added.map((label) => (
        <li key={label} class="good">
          <b>+</b> {label}
        </li>
      ))}
      {altered.map((label) => (
        <li key={label} class="warn">
          <b>~</b> {label}
        </li>
      ))}
    </ul>
    <figcaption>The way back</figcaption>
    <pre>{inverse.join("\n")}</pre>
  </figure>
);
