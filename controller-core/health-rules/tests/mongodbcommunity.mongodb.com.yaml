- expect: Progressing
  apiVersion: mongodbcommunity.mongodb.com/v1
  kind: MongoDBCommunity
  status: {phase: Pending}
