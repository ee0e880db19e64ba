- expect: Healthy
  apiVersion: cassandra.datastax.com/v1
  kind: CassandraDatacenter
  status:
    cassandraOperatorProgress: Ready
    conditions:
    - {type: Ready, status: 'True'}
    - {type: Updating, status: 'False'}
