echo 'DROP DATABASE IF EXISTS :"name"' | sql
