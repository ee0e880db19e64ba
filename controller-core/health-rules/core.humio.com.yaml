# Humio
- apiVersion: core.humio.com/*
  kind: [HumioCluster, HumioAction, HumioAlert, HumioAggregateAlert, HumioFilterAlert, HumioIngestToken, HumioParser,
    HumioRepository, HumioScheduledSearch, HumioView]
  otherwise: conventions
