# SAP BTP service operator
- apiVersion: services.cloud.sap.com/*
  kind: [ServiceInstance, ServiceBinding]
  progressing: reason('Succeeded').endsWith('InProgress')
  otherwise: conventions
