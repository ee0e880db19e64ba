# MariaDB operator
- apiVersion: k8s.mariadb.com/*
  kind: [MariaDB, MaxScale, Backup, PhysicalBackup, Restore, SqlJob, Database, User, Grant, Connection]
  healthy: reason('Complete') == 'CronJobScheduled'
  otherwise: conventions
