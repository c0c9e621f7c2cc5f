# A new user is never without its password. On MariaDB, other ways to log in stay, such as root's socket.
{
  echo 'SET sql_log_off = 1, long_query_time = 31536000;'
  text p "$LECTERN_PASSWORD"
  text e "$encrypted"
  cat <<'END'
SET @m = VERSION() LIKE '%MariaDB%', @e = LENGTH(@e), @p = QUOTE(@p);
SET @by = CONCAT(@a, ' IDENTIFIED ', IF(@e, IF(@m, 'BY PASSWORD ', 'WITH mysql_native_password AS '), 'BY '), @p);
SET @s = CONCAT('CREATE USER IF NOT EXISTS ', @by); PREPARE s FROM @s; EXECUTE s;
SET @plugin = (SELECT plugin FROM mysql.user WHERE user = BINARY @n AND host = BINARY @h AND @m);
SET @hash = IF(@e, @p, CONCAT('PASSWORD(', @p, ')'));
SET @s = CASE WHEN @plugin IN ('mysql_native_password', 'ed25519') THEN CONCAT('SET PASSWORD FOR ', @a, ' = ', @hash)
  WHEN @plugin = 'unix_socket' THEN CONCAT('ALTER USER ', @a, ' IDENTIFIED VIA mysql_native_password USING ', @hash, ' OR unix_socket')
  ELSE CONCAT('ALTER USER ', @by) END;
PREPARE s FROM @s; EXECUTE s;
END
} | sql
