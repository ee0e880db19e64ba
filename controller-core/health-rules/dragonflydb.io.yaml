# Dragonfly
- apiVersion: dragonflydb.io/*
  kind: Dragonfly
  healthy: text('status.phase').lowerAscii() == 'ready'
