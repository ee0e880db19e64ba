apiVersion: v2
name: mooring
description: A replacement for Rancher Fleet's agent. It takes the values of Fleet's agent chart.
type: application
version: 0.2.0
appVersion: 0.2.0
