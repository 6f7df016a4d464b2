# Two nodes behind nginx, with PostgreSQL and MinIO, on one machine. From this directory:
#   export POSTGRES_PASSWORD=... S3_SECRET=... MINIO_IMAGE=... SYMBOLS=/srv/symbols
#   docker compose up --build
name: symserver

x-s3: &s3
  AWS_ENDPOINT_URL: http://bucket:9000
  AWS_ACCESS_KEY_ID: symserver
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose at least 8 characters}
  AWS_REGION: us-east-1

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  # Both scan it, and share the work.
  command: [serve, /srv/symbols]
  environment:
    <<: *s3
    SYMSERVER_CATALOG: postgresql://symserver@catalog/symserver
    SYMSERVER_BLOBS: s3://symbols/store
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose one}
  volumes:
    - ${SYMBOLS:?name the directory to index}:/srv/symbols:ro
  depends_on:
    catalog: { condition: service_healthy }
    make-bucket: { condition: service_completed_successfully }

services:
  first: *node
  second: *node

  proxy:
    image: nginx:stable
    restart: unless-stopped
    ports: ["127.0.0.1:8002:8002"]
    configs: [{ source: proxy, target: /etc/nginx/conf.d/default.conf }]
    depends_on: [first, second]

  catalog:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: symserver
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes: ["catalog:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, symserver]
      interval: 2s
      retries: 30

  bucket:
    image: ${MINIO_IMAGE:?name an image of MinIO that you trust}
    restart: unless-stopped
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: symserver
      MINIO_ROOT_PASSWORD: ${S3_SECRET:?choose at least 8 characters}
    volumes: ["bucket:/data"]

  make-bucket:
    build: { context: .., dockerfile: deploy/Dockerfile, target: build } # that stage has curl
    environment: *s3
    depends_on: [bucket]
    command:
      - sh
      - -c
      - >-
        curl -sS --retry 30 --retry-delay 1 --retry-connrefused -X PUT
        --aws-sigv4 aws:amz:us-east-1:s3 -u "$$AWS_ACCESS_KEY_ID:$$AWS_SECRET_ACCESS_KEY"
        -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" "$$AWS_ENDPOINT_URL/symbols"

configs:
  proxy:
    # The least that works. nginx.conf has TLS, and sends a dead node's lookups to the other.
    content: |
      upstream symserver { server first:8002; server second:8002; }
      server {
          listen 8002;
          merge_slashes off;
          client_max_body_size 0;
          location / {
              proxy_pass http://symserver;
              proxy_http_version 1.1;
              proxy_buffering off;
              proxy_request_buffering off;
              proxy_read_timeout 1h;
          }
      }

volumes:
  catalog:
  bucket:
