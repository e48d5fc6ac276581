apiVersion: v1
kind: Namespace
metadata:
  name: crosscam
  labels:
    pod-security.kubernetes.io/enforce: restricted
