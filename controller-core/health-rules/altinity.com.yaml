# Altinity's ClickHouse operator
- apiVersion: "*.altinity.com/*"
  kind: [ClickHouseInstallation, ClickHouseKeeperInstallation]
  otherwise: conventions
