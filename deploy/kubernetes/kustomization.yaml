# Build and push the image, name it under `images`, then:
#
#   kubectl create secret generic spendgate --from-literal=BRAVE_API_KEY=... \
#     --from-literal=AGENT_KEY=$(openssl rand -hex 24) \
#     --from-literal=SPENDGATE_ADMIN_TOKEN=$(openssl rand -hex 24) \
#     --from-literal=REDIS_PASSWORD=$(openssl rand -hex 24)
#   kubectl apply -k deploy/kubernetes
#   kubectl apply -f deploy/kubernetes/service-monitor.yaml    # with the Prometheus Operator

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - redis.yaml
images:
  - name: spendgate
    newName: registry.example.com/spendgate
    newTag: 0.1.0
configMapGenerator:
  - name: spendgate-policy
    files: [policy/app.yaml]
    options:
      # Under a fixed name, a changed policy is reloaded in place and no pod restarts.
      disableNameSuffixHash: true
