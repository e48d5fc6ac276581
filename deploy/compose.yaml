# Needs the directory local/ from configure.py, with a site file at local/site/site.yaml. See docs/deployment.md.
name: crosscam

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-role: &role
  <<: *confined
  image: crosscam:cpu
  pull_policy: never
  init: true
  env_file: [local/worker.env]
  tmpfs: [/tmp]
  volumes:
    - &site ./local/site:/etc/crosscam:ro
    - &models ./local/models:/models:ro
    - &cache cache:/var/cache/crosscam
  depends_on:
    redis:
      condition: service_healthy
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 15s
    timeout: 10s
    start_period: 5m

services:
  redis:
    <<: *confined
    image: redis:7.2-bookworm
    user: redis
    command: [redis-server, /etc/redis/redis.conf, --aclfile, /etc/redis/redis.acl, --dir, /data]
    volumes:
      - ./redis.conf:/etc/redis/redis.conf:ro
      - ./local/redis.acl:/etc/redis/redis.acl:ro
      - redis:/data
    stop_grace_period: 30s
    healthcheck:
      # An authentication error shows that the server is up and that the ACL is loaded.
      test: [CMD-SHELL, "redis-cli ping | grep -q NOAUTH"]
      interval: 5s

  ingest:
    <<: *role
    command: [ingest, --config, /etc/crosscam/site.yaml, --data-dir, /var/lib/crosscam, --metrics, "0.0.0.0:9464", --json-logs,
              --keep-running]

  matcher:
    <<: *role
    command: [matcher, --config, /etc/crosscam/site.yaml, --data-dir, /var/lib/crosscam, --metrics, "0.0.0.0:9464", --json-logs]

  console:
    <<: *role
    command: [console, --config, /etc/crosscam/site.yaml, --data-dir, /var/lib/crosscam, --metrics, "0.0.0.0:9464", --json-logs,
              --listen, "0.0.0.0:8765"]
    env_file: [local/worker.env, local/console.env]
    ports: ["127.0.0.1:8765:8765"]
    volumes: [*site, *models, *cache, "archive:/var/lib/crosscam"]

volumes:
  redis:
  archive:
  cache:
