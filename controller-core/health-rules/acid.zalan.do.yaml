# Zalando's Postgres operator
- apiVersion: acid.zalan.do/*
  kind: postgresql
  otherwise: conventions
