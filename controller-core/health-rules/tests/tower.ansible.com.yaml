- expect: Healthy
  apiVersion: tower.ansible.com/v1
  kind: AnsibleJob
  status: {ansibleJobResult: {status: successful}}
