greeting: Hello
image: nginx:1.28-alpine
replicas: 1
