# Keiko's IAM manager
- apiVersion: iammanager.keikoproj.io/*
  kind: Iamrole
  degraded: text('status.state') in ['RolesMaxLimitReached', 'RoleNameNotAvailable']
  otherwise: conventions
