# Airlock Microgateway
- apiVersion: microgateway.airlock.com/*
  kind: [AccessControlPolicy, ContentSecurityPolicy, CustomResponsePolicy, EnvoyExtensionPolicy, ICAPPolicy,
    SidecarGateway, RedisProvider]
  otherwise: conventions
