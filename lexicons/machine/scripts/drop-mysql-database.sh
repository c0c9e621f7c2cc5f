sql <<'END'
SET @s = CONCAT('DROP DATABASE IF EXISTS `', REPLACE(@n, '`', '``'), '`'); PREPARE s FROM @s; EXECUTE s;
END
