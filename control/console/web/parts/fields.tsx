import type { ComponentChildren, InputHTMLAttributes } from "preact";

type Given = Omit<InputHTMLAttributes<HTMLInputElement>, "defaultValue" | "type" | "role" | "list">;

export const Field = ({ label, value, ...input }: Given & { label: string; name: string; value?: string }) => (
  <label class="field">
    {label}
    <input defaultValue={value} autocomplete="off" autocapitalize="none" spellcheck={false} {...input} />
  </label>
);

/** Takes and gives ISO 8601, and shows the operator's own time. */
export function TimeField({ label, name, value }: { label: string; name: string; value?: string }) {
  const time = new Date(value ?? NaN);
  const local = new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19);
  return (
    <label class="field">
      {label}
      <input type="datetime-local" step={1} name={name} defaultValue={local} />
    </label>
  );
}

export const timeOf = (typed: string | undefined): string | undefined => typed && new Date(typed).toISOString();

/** `onValues` gets the fields that are filled in. */
export function Form(props: { onValues: (values: Record<string, string[]>) => void; children: ComponentChildren }) {
  function submit(event: Event & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    const values: Record<string, string[]> = {};
    for (const [name, value] of new FormData(event.currentTarget))
      if (typeof value === "string" && value.trim() !== "") (values[name] ??= []).push(value.trim());
    props.onValues(values);
  }
  return (
    <form class="body fields" onSubmit={submit}>
      {props.children}
    </form>
  );
}
