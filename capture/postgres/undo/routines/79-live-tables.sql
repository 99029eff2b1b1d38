-- A table as it is now, and rows as it would hold them.

-- What a row written before the column existed would hold in it. `known` is false where that differs from row to row.
create or replace function belay.filler(a pg_attribute, out known boolean, out value text)
language plpgsql stable as $$
declare
  default_value pg_attrdef;
  statement text;
begin
  select * into default_value from pg_attrdef where adrelid = a.attrelid and adnum = a.attnum and a.attgenerated = '';
  known := a.atthasmissing or a.attidentity = '' and (default_value.adbin is null or
    default_value.adbin::text !~ 'SQLVALUEFUNCTION' and not exists (
      select from regexp_matches(default_value.adbin::text, ':(?:op)?funcid (\d+)', 'g') called
      join pg_proc on pg_proc.oid = called[1]::oid
      where provolatile <> 'i'));
  if a.atthasmissing then
    value := (a.attmissingval::text::text[])[1];
  elsif known and default_value.adbin is not null then
    statement := format('select case when num_nulls(v) = 0 then concat(v) end from (select %s) d (v)',
      pg_get_expr(default_value.adbin, a.attrelid));
    -- Only a default that names a type or a function of the user's can run code.
    execute case when default_value.adbin::text ~ '\d{5}' then belay.with_rights_sql(array[a.attrelid], statement, 'value text')
      else statement end into value;
  end if;
exception when insufficient_privilege then
  known := false;
end
$$;

-- Without its columns' fillers, so that nothing of the user's runs.
create or replace function belay.table_outline(relation oid)
returns jsonb
language sql stable as $$
  select jsonb_build_object(
    'oid', relation::bigint,
    'name', relation::regclass::text,
    'filenode', pg_relation_filenode(relation)::bigint,
    'key', array(select name from belay.key_columns(relation)),
    'columns', (
      select coalesce(jsonb_agg(jsonb_build_object(
        'number', attnum,
        'name', attname,
        'origin', belay.column_origin((select belay.lineage()), relation, attnum),
        'type', format_type(atttypid, atttypmod),
        'baseType', format_type(belay.base_type(atttypid), null),
        'generated', attgenerated <> '',
        'labels', case when atttypid >= 16384 then belay.enum_labels(atttypid) end,
        'enum', (select case when t.typtype = 'e' then 'value' when e.typtype = 'e' then 'array' end
                 from pg_type t left join pg_type e on e.oid = belay.base_type(t.typelem)
                 where atttypid >= 16384 and t.oid = belay.base_type(atttypid)),
        'attributes', case when atttypid >= 16384 then belay.attributes_within(atttypid) end,
        'xml', belay.xml_in(atttypid),
        'version', belay.attribute_version(relation, attnum),
        'references', exists (select from pg_constraint where conrelid = relation and contype = 'f' and attnum = any (conkey))
        ) order by attnum), '[]')
      from belay.columns(relation)))
$$;

create or replace function belay.live_table(relation oid)
returns jsonb
language sql stable as $$
  select outline || jsonb_build_object('columns', array(
    select described || jsonb_build_object('filler', belay.filler(a))
    from jsonb_array_elements(outline -> 'columns') described
    join belay.columns(relation) a on attnum = (described -> 'number')::integer
    order by attnum))
  from belay.table_outline(relation) outline
$$;

-- Rows as the table would hold them: parsed, printed again, with generated columns computed. Null values in the
-- `filled` columns take their default.
create or replace function belay.normalised_sql(relation oid, row_text text, filled name[])
returns text
language sql stable as $$
  select format('(select textin(record_out(row(%s))) from (select (r).* from (select %s::%s as r offset 0) cast_row) t)',
    string_agg(case
      when attgenerated = 'v' then 'null::text'
      when attgenerated = 's' then format('(%s)::%s', pg_get_expr(adbin, relation), format_type(atttypid, atttypmod))
      when attname = any (filled) then format('coalesce(%I, (%s)::%s)', attname,
        coalesce(pg_get_expr(adbin, relation), format('nextval(%L)', pg_get_serial_sequence(relation::regclass::text, attname))),
        format_type(atttypid, atttypmod))
      when belay.xml_in(atttypid) = 'exact' then format('belay.text_of(%I)', attname)
      else quote_ident(attname)
    end, ', ' order by attnum),
    row_text, relation::regclass)
  from belay.columns(relation)
  left join pg_attrdef on adrelid = relation and adnum = attnum
$$;

create or replace function belay.normalise(relation oid, row_texts text[])
returns text[]
language plpgsql as $$
declare
  given constant text := 'select * from unnest($1) with ordinality u (x, n)';
begin
  execute belay.with_rights_sql(array[relation],
    format('select array_agg(case when x is not null then %s end order by n) from (%s) u', belay.normalised_sql(relation, 'x', '{}'), given),
    'row_texts text[]', array[given], 'x text, n bigint')
  into row_texts using row_texts;
  return row_texts;
end
$$;

create or replace function belay.fill_defaults(relation oid, filled name[])
returns void
language plpgsql as $$
declare
  added constant text :=
    'select id, new_row from pg_temp.belay_plan where relation = $1 and location is null and new_row is not null and kind is null';
begin
  execute format('update pg_temp.belay_plan p set new_row = filled.new_row from (%s) filled where p.id = filled.id',
    belay.with_rights_sql(array[relation],
      format('select id, %s as new_row from (%s) p', belay.normalised_sql(relation, 'p.new_row', filled), added),
      'id bigint, new_row text', array[added]))
  using relation;
end
$$;
