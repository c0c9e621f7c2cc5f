# Runs the SQL on its input. psql quotes the values, and the password stays out of the arguments.
sql() {
  [ "${login_host:-localhost}" != localhost ] || login_host=${login_unix_socket:-$login_host}
  [ -z "$login_host" ] || export PGHOST="$login_host"
  [ -z "$login_password" ] || export PGPASSWORD="$login_password"
  PGUSER=${login_user:-postgres} PGPORT=${login_port:-5432} PGDATABASE=${login_db:-postgres} PGCLIENTENCODING=UTF8 \
    psql -XqAtw -v ON_ERROR_STOP=1 -v name="$name" -v owner="$owner" -v schema="$schema" -v version="$version"
}

# holds CONDITION
holds() {
  answer=$(printf 'SELECT %s;\n' "$1" | sql) || exit 126
  [ "$answer" = t ]
}

has_schema() { holds "EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = :'name')"; }

is_schema_done() {
  holds "EXISTS (SELECT FROM pg_catalog.pg_namespace
    WHERE nspname = :'name' AND :'owner' IN ('', pg_catalog.pg_get_userbyid(nspowner)::text))"
}

set_schema() {
  if has_schema; then
    [ -z "$owner" ] || echo 'ALTER SCHEMA :"name" OWNER TO :"owner";' | sql
  else
    echo "CREATE SCHEMA :\"name\" ${owner:+AUTHORIZATION :\"owner\"};" | sql
  fi
}

# drop SORT
drop() { echo "DROP $1 :\"name\" $([ "$cascade" != true ] || echo CASCADE);" | sql; }

has_extension() { holds "EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = :'name')"; }

is_extension_done() {
  has_extension && holds ":'version' = '' OR EXISTS (SELECT FROM pg_catalog.pg_available_extensions WHERE name = :'name'
    AND installed_version = CASE :'version' WHEN 'latest' THEN default_version ELSE :'version' END)"
}

set_extension() {
  exact=${version#latest}
  if has_extension; then
    [ -z "$version" ] || echo "ALTER EXTENSION :\"name\" UPDATE ${exact:+TO :\"version\"};" | sql
  else
    echo "CREATE EXTENSION :\"name\" ${schema:+SCHEMA :\"schema\"} ${exact:+VERSION :\"version\"}
      $([ "$cascade" != true ] || echo CASCADE);" | sql
  fi
}
