# Ansible Automation Platform
- apiVersion: tower.ansible.com/*
  kind: [AnsibleJob, AnsibleWorkflow]
  degraded: text('status.ansibleJobResult.status') in ['failed', 'error', 'canceled']
  healthy: text('status.ansibleJobResult.status') == 'successful'
