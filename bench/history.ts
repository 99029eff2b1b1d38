/** A history of migrations such as an ORM writes: mostly additions, and some changes of mind. */

const first = `
  create type state as enum ('new', 'done');
  create table model_0 (id serial primary key, name text not null unique);`;

/** The files that bring in one model, and later change it. */
function filesFor(n: number): string[] {
  const [table, parent] = [`model_${n}`, `model_${n - 1}`];
  const foreignKey = `alter table ${table} add constraint ${table}_parent foreign key (parent) references ${parent}`;
  return [
    `create table ${table} (
       id serial primary key, parent int not null, name text not null, state state not null default 'new',
       legacy text, created_at timestamptz not null default now(), updated_at timestamptz not null);
     create unique index ${table}_name on ${table} (name);
     create index ${table}_by_parent on ${table} (parent);
     ${foreignKey};`,
    `alter table ${table} add column note text;`,
    `alter table ${table} add column slug text;
     update ${table} set slug = lower(name);
     alter table ${table} alter column slug set not null;`,
    `alter table ${table} drop constraint ${table}_parent;
     drop index ${table}_by_parent;
     alter table ${table} alter column parent drop not null;
     ${foreignKey} on delete cascade;`,
    [
      `alter type state add value 'step ${n}';`,
      `alter table ${table} drop column legacy;`,
      `alter table ${table} rename column note to remark;`,
    ][n % 3] ?? "",
  ];
}

export const historyOf = (models: number): string[] => [
  first,
  ...Array.from({ length: models }, (_, index) => filesFor(index + 1)).flat(),
];
