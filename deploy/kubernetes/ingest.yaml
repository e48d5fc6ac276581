apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
spec:
  replicas: 3  # the cameras are distributed across the replicas
  selector:
    matchLabels: {app.kubernetes.io/name: crosscam, app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/name: crosscam, app.kubernetes.io/component: ingest}
    spec:
      containers:
        - name: crosscam
          image: crosscam
          args: [ingest, --config, /etc/crosscam/site.yaml, --data-dir, /var/lib/crosscam/site, --metrics, "0.0.0.0:9464",
                 --json-logs, --keep-running]
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 3Gi}  # inference runs one thread for each core of the limit
