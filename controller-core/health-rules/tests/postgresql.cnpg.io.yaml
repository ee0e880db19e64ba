- expect: Healthy
  apiVersion: postgresql.cnpg.io/v1
  kind: Cluster
  status: {phase: Cluster in healthy state}
- expect: Degraded
  apiVersion: postgresql.cnpg.io/v1
  kind: Cluster
  status: {phase: Not enough disk space}
- expect: Progressing
  apiVersion: postgresql.cnpg.io/v1
  kind: Cluster
  status: {phase: Creating a new replica}
- expect: Degraded
  apiVersion: postgresql.cnpg.io/v1
  kind: Database
  status: {applied: false}
- expect: Progressing
  apiVersion: postgresql.cnpg.io/v1
  kind: Backup
  status: {phase: running}
