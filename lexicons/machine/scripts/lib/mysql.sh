# Runs the SQL on its input, with $name in @n and $host in @h. Texts travel in hexadecimal, which is never SQL.
# Whatever ~/.my.cnf says, the server is this machine's.
client=$(command -v mariadb || command -v mysql) ||
  refuse 'the machine has no MySQL client' 'install the server with a `package`, and depend on that'
text() { printf "SET @%s = _utf8mb4 x'%s';\n" "$1" "$(printf %s "$2" | od -An -v -tx1 | tr -d ' \n')"; }
sql() {
  { said=$({
    echo "SET sql_mode = '', sql_quote_show_create = 1;"; text n "$name"; text h "$host"
    echo "SET @a = CONCAT(QUOTE(@n), '@', QUOTE(@h));"; cat
  } | "$client" -BN --binary-mode --skip-force --skip-table --skip-vertical --default-character-set=utf8mb4 \
    --host=localhost --protocol=socket ${LECTERN_SOCKET:+"--socket=$LECTERN_SOCKET"} 2>&1 >&3); } 3>&1 ||
    # The client may also repeat the statement.
    fail "$(printf '%s\n' "$said" | grep '^ERROR\|^[a-z/]*:')"
}
