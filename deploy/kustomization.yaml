# kubectl apply -k deploy
# Needs the directory local/ from configure.py, with a site file at local/site/site.yaml. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: crosscam

images:
  - name: crosscam
    newName: registry.example.org/crosscam
    newTag: cpu

resources:
  - kubernetes/namespace.yaml
  - kubernetes/redis.yaml
  - kubernetes/ingest.yaml
  - kubernetes/matcher.yaml
  - kubernetes/console.yaml

patches:
  - path: kubernetes/role.patch.yaml
    target:
      kind: Deployment

configMapGenerator:
  - name: redis
    files: [redis.conf]

secretGenerator:
  - name: redis-acl
    files: [local/redis.acl]
  - name: worker
    envs: [local/worker.env]
  - name: console
    envs: [local/console.env]
  - name: site  # a secret, since camera URLs contain passwords
    files: [local/site/site.yaml]
    options:
      disableNameSuffixHash: true  # the roles reload it without a restart
