- expect: Degraded
  apiVersion: flink.apache.org/v1
  kind: FlinkDeployment
  status: {jobManagerDeploymentStatus: ERROR}
- expect: Healthy
  apiVersion: flink.apache.org/v1
  kind: FlinkDeployment
  status: {jobManagerDeploymentStatus: READY}
