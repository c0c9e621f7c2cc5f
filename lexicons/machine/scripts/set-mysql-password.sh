# A new user is never without its password. MariaDB's SET PASSWORD keeps other ways to log in, such as root's socket.
{
  text p "$LECTERN_PASSWORD"
  text e "$encrypted"
  cat <<'END'
SET @m = VERSION() LIKE '%MariaDB%', @e = LENGTH(@e), @p = QUOTE(@p);
SET @by = CONCAT(@a, ' IDENTIFIED ', IF(@e, IF(@m, 'BY PASSWORD ', 'WITH mysql_native_password AS '), 'BY '), @p);
SET @s = CONCAT('CREATE USER IF NOT EXISTS ', @by); PREPARE s FROM @s; EXECUTE s;
SET @s = IF(@m AND EXISTS(SELECT 1 FROM mysql.user WHERE user = BINARY @n AND host = BINARY @h AND plugin IN ('mysql_native_password', 'ed25519')),
  CONCAT('SET PASSWORD FOR ', @a, ' = ', IF(@e, @p, CONCAT('PASSWORD(', @p, ')'))), CONCAT('ALTER USER ', @by));
PREPARE s FROM @s; EXECUTE s;
END
} | sql
