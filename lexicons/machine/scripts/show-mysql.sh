sql <<'END'
SET SESSION TRANSACTION READ ONLY;
SELECT 'server', CURRENT_USER(), @@datadir;
SELECT 'database', default_character_set_name, default_collation_name FROM information_schema.schemata
  WHERE BINARY schema_name = BINARY IF(@@lower_case_table_names, LOWER(@n), @n);
SELECT 'user', plugin, HEX(authentication_string) FROM mysql.user WHERE user = BINARY @n AND host = BINARY @h;
SET @s = IF(FOUND_ROWS(), CONCAT('SHOW GRANTS FOR ', @a), 'DO 0'); PREPARE s FROM @s; EXECUTE s;
END
