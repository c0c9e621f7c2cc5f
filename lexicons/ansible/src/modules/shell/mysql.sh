option() { [ -z "$2" ] || printf '%s="%s"\n' "$1" "$(printf %s "$2" | sed 's/[\\"]/\\&/g' | awk '{ printf "%s%s", (NR > 1 ? "\\n" : ""), $0 }')"; }

options() {
  case ${config_file:=\~/.my.cnf} in \~/*) config_file=$HOME/${config_file#??} ;; esac
  for file in /etc/my.cnf /etc/mysql/my.cnf "$config_file"; do
    [ ! -r "$file" ] || printf '!include %s\n' "$file"
  done
  echo '[client]'
  option user "$login_user"
  option password "$login_password"
}

# sql STATEMENTS FLAG... The password and the statements stay out of the arguments.
sql() {
  statements=$1
  shift
  program=$(command -v mariadb || command -v mysql) || die 'the machine has no MySQL client'
  if [ -z "$login_unix_socket" ] && [ "${login_port:-3306}" != 3306 ]; then
    set -- --protocol=tcp --host=127.0.0.1 "--port=$login_port" "$@"
  else
    set -- --protocol=socket --host=localhost ${login_unix_socket:+"--socket=$login_unix_socket"} "$@"
  fi
  printf '%s\n' "$statements" | "$program" --defaults-file=/dev/fd/4 --binary-mode --skip-force --skip-table \
    --skip-vertical --default-character-set=utf8mb4 ${login_db:+"--database=$login_db"} "$@" 4<<END
$(options)
END
}

# In hexadecimal, a text is never SQL.
literal() { printf "_utf8mb4 x'%s'" "$(printf %s "$1" | od -An -v -tx1 | tr -d ' \n')"; }

# The server takes the text as one statement, and the client finds no command of its own in it.
prepared() { printf 'SET @statement = %s; PREPARE statement FROM @statement; EXECUTE statement;\n' "$1"; }

# Prints each row as a line of JSON. The client gives types only with a table, and nulls only with XML.
rows() {
  reading="SET SESSION TRANSACTION READ ONLY; $1"
  table=$(sql "$reading" --table --column-type-info) && xml=$(sql "$reading" --xml) || return
  numeric=$(printf '%s\n' "$table" | awk '/^\+-/ { ended = 1 }
    !ended && /^Type:/ { printf "%d", ($2 ~ /^(TINY|SHORT|INT24|LONG|LONGLONG|YEAR|FLOAT|DOUBLE|NEWDECIMAL)$/) }')
  export numeric
  printf %s "$xml" | awk_with_json '
  function plain(text) {
    gsub(/&lt;/, "<", text); gsub(/&gt;/, ">", text); gsub(/&quot;/, "\"", text); gsub(/&amp;/, "\\&", text)
    return text
  }
  BEGIN { RS = "<" }
  /^row>/ { column = 0; printf "{" }
  /^\/row>/ { print "}" }
  /^field / {
    split($0, quoted, "\""); value = substr($0, index($0, ">") + 1); column++
    if (quoted[3] ~ /^ xsi:nil/) value = "null"
    else if (substr(ENVIRON["numeric"], column, 1) == 1) while (value ~ /^0[0-9]/) value = substr(value, 2)
    else value = json(plain(value))
    printf "%s%s: %s", (column > 1 ? ", " : ""), json(plain(quoted[2])), value
  }'
}

read_queries() {
  eval "set -- $query"
  results='' counts=''
  for text; do
    found=$(rows "$(prepared "$(literal "$text")")") || return
    results="${results:+$results, }[$(printf %s "$found" | paste -sd, -)]"
    counts="${counts:+$counts, }$(printf %s "$found" | awk 'END { print NR }')"
  done
  printf '{"query_result": [%s], "rowcount": [%s]}\n' "$results" "$counts"
}

run_queries() {
  eval "set -- $query"
  all=$(for text; do prepared "$(literal "$text")"; done)
  [ "$single_transaction" != true ] || all="SET autocommit = 0; $all COMMIT;"
  sql "$all" >/dev/null
}

# Sets `accounts` to those with the name, at any host.
find_accounts() {
  accounts=$(sql "SELECT CONCAT(QUOTE(User), '@', QUOTE(Host)) FROM mysql.user
    WHERE User = BINARY $(literal "$name") AND Host != ''" -BN --raw) || exit 126
}

has_accounts() { find_accounts; [ -n "$accounts" ]; }

drop_accounts() {
  find_accounts
  sql "SET sql_mode = ''; $(prepared "$(literal "DROP USER $(printf '%s\n' "$accounts" | paste -sd, -)")")"
}

show_server() {
  only="WHERE Variable_name != 'report_password'"
  [ "$filter" != version ] || only="WHERE Variable_name = 'version'"
  found=$(sql "SHOW GLOBAL VARIABLES $only" -BN) || return
  printf '%s\n' "$found" | sed 's/"/\\"/g' | awk -F '\t' '
  { printf "%s\"%s\": %s", (NR > 1 ? ", " : "{\"settings\": {"), $1, ($2 ~ /^(0|-?[1-9][0-9]*)$/ ? $2 : "\"" $2 "\"") }
  $1 == "version" { full = $2 }
  END {
    split(full, part, "."); dash = index(part[3], "-")
    printf "}, \"version\": {\"major\": %d, \"minor\": %d, \"release\": %d, ", part[1], part[2], part[3]
    printf "\"suffix\": \"%s\", \"full\": \"%s\"}, ", (dash ? substr(part[3], dash + 1) : ""), full
    printf "\"server_engine\": \"%s\"}\n", (full ~ /MariaDB/ ? "MariaDB" : "MySQL")
  }'
}

read_variable() {
  case $variable in '' | *[!0-9A-Za-z_.]*) die "$variable is not the name of a variable" ;; esac
  current=$(sql "SHOW GLOBAL VARIABLES WHERE Variable_name = '$variable'" -BN --raw) || exit 126
  [ -n "$current" ] || die "the server has no variable $variable"
  current=$(printf '%s\n' "$current" | sed '1s/^[0-9A-Za-z_.]*.//')
}

show_variable() { read_variable; printf '%s\n' "$current"; }

is_number() { printf '%s\n' "$1" | awk '!/^-?[0-9]+(\.[0-9]+)?$/ || NR > 1 { exit 1 }'; }

has_variable() {
  read_variable
  case $current,$value in
    ON,1 | ON,on | ON,True | OFF,0 | OFF,off | OFF,False) return ;;
    *.*) if is_number "$current" && is_number "$value"; then awk "BEGIN { exit $current != $value }"; return; fi ;;
  esac
  [ "$current" = "$value" ]
}

set_variable() {
  read_variable
  is_number "$value" || value="CONCAT($(literal "$value"))"
  sql "SET GLOBAL $variable = $value"
}

# MySQL has renamed its statements, and has since dropped the old names.
choose_words() {
  version=$(sql 'SELECT VERSION()' -BN) || return
  REPLICA=SLAVE SOURCE=MASTER CHANGE=MASTER STATUS=MASTER LOGS=MASTER
  case $version in
    *MariaDB* | 5.* | 8.0.? | 8.0.?-* | 8.0.1[0-9]* | 8.0.2[01]*) ;;
    8.0.22*) REPLICA=REPLICA ;;
    8.[01].*) REPLICA=REPLICA SOURCE=SOURCE CHANGE='REPLICATION SOURCE' ;;
    *) REPLICA=REPLICA SOURCE=SOURCE CHANGE='REPLICATION SOURCE' STATUS='BINARY LOG' LOGS='BINARY LOGS AND GTIDS' ;;
  esac
}

# show_status WHAT KEY
show_status() {
  found=$(rows "SHOW $1 STATUS") || return
  if [ -z "$found" ]; then printf '{"%s": false}\n' "$2"; else printf '%s\n' "$found" | sed -n "1s/^{/{\"$2\": true, /p"; fi
}

show_primary() { choose_words && show_status "$STATUS" Is_Primary; }

show_replica() { choose_words && show_status "$REPLICA" Is_Replica; }

count_threads() {
  found=$(show_replica) || exit 126
  threads=$(printf '%s\n' "$found" | grep -oE '"(Slave|Replica)_(IO|SQL)_Running": "[A-Za-z]*"' | awk '!/"No"$/ { n++ } END { print n + 0 }')
}

is_replicating() { count_threads; [ "$threads" = 2 ]; }

is_stopped() { count_threads; [ "$threads" = 0 ]; }

start_replica() { choose_words && sql "START $REPLICA"; }

stop_replica() { choose_words && sql "STOP $REPLICA"; }

reset_replica() { choose_words && sql "RESET $REPLICA $1"; }

reset_primary() { choose_words && sql "RESET $LOGS"; }

text_clause() { [ -z "$2" ] || clauses="$clauses, CONCAT('$1=', QUOTE($(literal "$2")))"; }

number_clause() {
  case $2 in
    '') ;;
    true) clauses="$clauses, '$1=1'" ;;
    false) clauses="$clauses, '$1=0'" ;;
    *[!0-9]*) die "$1 must be a number" ;;
    *) clauses="$clauses, '$1=$2'" ;;
  esac
}

change_primary() {
  choose_words || return
  clauses=''
  text_clause "${SOURCE}_HOST" "$primary_host"
  text_clause "${SOURCE}_USER" "$primary_user"
  text_clause "${SOURCE}_PASSWORD" "$primary_password"
  text_clause "${SOURCE}_LOG_FILE" "$primary_log_file"
  text_clause "${SOURCE}_SSL_CA" "$primary_ssl_ca"
  text_clause "${SOURCE}_SSL_CERT" "$primary_ssl_cert"
  text_clause "${SOURCE}_SSL_KEY" "$primary_ssl_key"
  number_clause "${SOURCE}_PORT" "$primary_port"
  number_clause "${SOURCE}_LOG_POS" "$primary_log_pos"
  number_clause "${SOURCE}_CONNECT_RETRY" "$primary_connect_retry"
  number_clause "${SOURCE}_DELAY" "$primary_delay"
  number_clause "${SOURCE}_SSL" "$primary_ssl"
  number_clause "${SOURCE}_SSL_VERIFY_SERVER_CERT" "$primary_ssl_verify_server_cert"
  number_clause "${SOURCE}_AUTO_POSITION" "${primary_auto_position#false}"
  case $primary_use_gtid in
    '') ;;
    current_pos) clauses="$clauses, 'MASTER_USE_GTID=current_pos'" ;;
    replica_pos) clauses="$clauses, 'MASTER_USE_GTID=slave_pos'" ;;
    disabled) clauses="$clauses, 'MASTER_USE_GTID=no'" ;;
    *) die "primary_use_gtid cannot be $primary_use_gtid" ;;
  esac
  sql "SET sql_mode = ''; $(prepared "CONCAT('CHANGE $CHANGE TO ', CONCAT_WS(','$clauses))")"
}
