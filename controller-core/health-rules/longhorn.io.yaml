# Longhorn
# A volume that nothing uses is detached, and its robustness is unknown.
- apiVersion: longhorn.io/*
  kind: Volume
  degraded: text('status.robustness') in ['faulted', 'degraded']
  healthy: >-
    text('status.state') == 'detached' || (text('status.state') == 'attached'
    && text('status.robustness') == 'healthy')
  message: text('status.state') + ', ' + text('status.robustness')
- apiVersion: longhorn.io/*
  kind: [Node, Backup, BackingImageManager, EngineImage, SystemBackup]
  otherwise: conventions
