# Prints JSON. psql quotes each :'variable'.
PGOPTIONS="$PGOPTIONS -c default_transaction_read_only=on"
sql -v type="$type" -v schema="$schema" -v encoding="$encoding" <<'END'
WITH o(type, name, acl) AS (
  SELECT 'database', datname, coalesce(datacl, acldefault('d', datdba)) FROM pg_database UNION ALL
  SELECT 'schema', nspname, coalesce(nspacl, acldefault('n', nspowner)) FROM pg_namespace UNION ALL
  SELECT CASE relkind WHEN 'S' THEN 'sequence' ELSE 'table' END, relname,
    coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
  FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = :'schema' AND relkind IN ('r','p','v','m','f','S')
), g(type, name, role, privilege, grantable) AS (
  SELECT type, name, grantee, privilege_type, is_grantable FROM o LEFT JOIN aclexplode(acl) ON true UNION ALL
  SELECT 'group', pg_get_userbyid(roleid), member, 'MEMBER', admin_option FROM pg_auth_members
)
SELECT json_build_object('version', current_setting('server_version_num')::int, 'login', session_user,
  'identity', (SELECT system_identifier::text FROM pg_control_system()),
  'encoding', pg_encoding_to_char(pg_char_to_encoding(:'encoding')),
  'databases', (SELECT json_object_agg(datname, json_build_object('owner', pg_get_userbyid(datdba), 'lc_ctype', datctype,
    'encoding', pg_encoding_to_char(encoding), 'lc_collate', datcollate, 'conn_limit', datconnlimit)) FROM pg_database),
  'role', (SELECT to_jsonb(r) || jsonb_build_object('in_use', EXISTS(SELECT FROM pg_shdepend
    WHERE refclassid = 'pg_authid'::regclass AND refobjid = r.oid)) FROM pg_authid r WHERE rolname = :'name'),
  'has_schema', EXISTS(SELECT FROM pg_namespace WHERE nspname = :'schema'),
  'grants', ARRAY(SELECT json_build_array(name, CASE role WHEN 0 THEN 'public' ELSE pg_get_userbyid(role) END,
    privilege, grantable) FROM g WHERE type = :'type'))
END
