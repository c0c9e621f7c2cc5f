# Prints JSON. psql quotes each :'variable'.
PGOPTIONS="$PGOPTIONS -c default_transaction_read_only=on"
sql -v type="$type" -v schema="$schema" -v encoding="$encoding" <<'END'
WITH o(type, name, owner, acl) AS (
  SELECT 'database', datname, datdba, coalesce(datacl, acldefault('d', datdba)) FROM pg_database UNION ALL
  SELECT 'schema', nspname, nspowner, coalesce(nspacl, acldefault('n', nspowner)) FROM pg_namespace UNION ALL
  SELECT CASE relkind WHEN 'S' THEN 'sequence' ELSE 'table' END, relname, relowner,
    coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
  FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = :'schema' AND relkind IN ('r','p','v','m','f','S')
), g(type, name, role, privilege, grantable, owns, grantor) AS (
  SELECT type, name, grantee, privilege_type, is_grantable, grantee = owner, nullif(grantor, owner)
  FROM o, aclexplode(acl) UNION ALL
  SELECT 'group', pg_get_userbyid(roleid), member, 'MEMBER', admin_option, false,
    CASE WHEN current_setting('server_version_num')::int >= 160000 THEN nullif(grantor, 10) END FROM pg_auth_members
)
SELECT json_build_object('version', current_setting('server_version_num')::int, 'login', session_user,
  'identity', (SELECT system_identifier::text FROM pg_control_system()),
  'encoding', pg_encoding_to_char(pg_char_to_encoding(:'encoding')),
  'databases', (SELECT json_object_agg(datname, json_build_object('owner', pg_get_userbyid(datdba), 'lc_ctype', datctype,
    'encoding', pg_encoding_to_char(encoding), 'lc_collate', datcollate, 'conn_limit', datconnlimit)) FROM pg_database),
  'role', (SELECT to_jsonb(r) || jsonb_build_object('in_use', EXISTS(SELECT FROM pg_shdepend
    WHERE refclassid = 'pg_authid'::regclass AND refobjid = r.oid)) FROM pg_authid r WHERE rolname = :'name'),
  'has_schema', EXISTS(SELECT FROM pg_namespace WHERE nspname = :'schema'),
  'grants', ARRAY(SELECT json_build_object('object', name, 'role', CASE role WHEN 0 THEN 'public' ELSE pg_get_userbyid(role) END,
    'privilege', privilege, 'grantable', grantable, 'owns', owns, 'grantor', pg_get_userbyid(grantor))
    FROM g WHERE type = :'type'),
  'objects', ARRAY(SELECT name FROM o WHERE type = :'type'))
END
