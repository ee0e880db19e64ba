# MariaDB operator, under its former group
- apiVersion: mariadb.mmontes.io/*
  kind: [MariaDB, Backup, Restore, SqlJob, Database, User, Grant, Connection]
  otherwise: conventions
