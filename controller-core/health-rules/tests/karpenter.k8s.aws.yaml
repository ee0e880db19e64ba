- expect: Healthy
  apiVersion: karpenter.k8s.aws/v1
  kind: EC2NodeClass
  status: {conditions: [{type: Ready, status: 'True'}]}
