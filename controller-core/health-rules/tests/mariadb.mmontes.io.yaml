- expect: Progressing
  apiVersion: mariadb.mmontes.io/v1
  kind: MariaDB
