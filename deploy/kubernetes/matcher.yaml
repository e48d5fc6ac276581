apiVersion: apps/v1
kind: Deployment
metadata:
  name: matcher
spec:
  replicas: 2  # one active, one on standby
  selector:
    matchLabels: {app.kubernetes.io/name: crosscam, app.kubernetes.io/component: matcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: crosscam, app.kubernetes.io/component: matcher}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: crosscam, app.kubernetes.io/component: matcher}
      containers:
        - name: crosscam
          image: crosscam
          args: [matcher, --config, /etc/crosscam/site.yaml, --data-dir, /var/lib/crosscam/site, --metrics, "0.0.0.0:9464",
                 --json-logs]
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 3Gi}
