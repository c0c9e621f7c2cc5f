systemctl start mariadb postgresql
printf '[client]\nsocket=/run/mysqld/mysqld.sock\n' >/root/.my.cnf
mariadb-install-db --no-defaults --user=mysql --datadir=/var/lib/primary >/dev/null
systemd-run -q -p Type=notify mariadbd --no-defaults --user=mysql --datadir=/var/lib/primary --server-id=2 --log-bin=log \
  --bind-address=127.0.0.1 --port=3307 --socket=/run/mysqld/primary.sock
mariadb -S /run/mysqld/primary.sock -e "GRANT REPLICATION SLAVE ON *.* TO copier@localhost IDENTIFIED BY 'pass word\$1'"
mariadb --default-character-set=utf8mb4 <<'END'
CREATE USER ''@'a.test', ''@'10.%';
CREATE DATABASE shop;
CREATE TABLE shop.items (id INT, code VARCHAR(9), note TEXT, weight DOUBLE);
INSERT INTO shop.items VALUES (1, '007', 'a\tb\n<"é"> & \\', 1.5), (2, 'NULL', NULL, NULL), (3, '', '12', -2.25);
GRANT SELECT ON shop.* TO clerk@localhost IDENTIFIED BY 'it''s a \\ "q" $(x) <&>';
END
cd / && runuser -u postgres -- psql -qc 'CREATE ROLE clerk; CREATE SCHEMA old; CREATE TABLE old.t (); CREATE EXTENSION citext'
