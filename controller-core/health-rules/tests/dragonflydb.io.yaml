- expect: Progressing
  apiVersion: dragonflydb.io/v1
  kind: Dragonfly
  status: {phase: resources-created}
