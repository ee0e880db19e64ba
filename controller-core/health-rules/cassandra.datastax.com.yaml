# Cass Operator
- apiVersion: cassandra.datastax.com/*
  kind: CassandraDatacenter
  suspended: flag('spec.stopped')
  progressing: text('status.cassandraOperatorProgress') == 'Updating'
  otherwise: conventions
