sql
