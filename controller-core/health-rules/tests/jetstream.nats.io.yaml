- expect: Degraded
  apiVersion: jetstream.nats.io/v1
  kind: Stream
  status: {conditions: [{type: Ready, status: 'False', reason: Errored}]}
