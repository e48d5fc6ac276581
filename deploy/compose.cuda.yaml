# Ingest on a GPU: docker compose -f compose.yaml -f compose.cuda.yaml up -d
services:
  ingest:
    image: crosscam:cuda
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
