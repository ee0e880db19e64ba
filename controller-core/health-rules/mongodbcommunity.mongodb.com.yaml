# MongoDB Community operator
- apiVersion: mongodbcommunity.mongodb.com/*
  kind: MongoDBCommunity
  otherwise: conventions
