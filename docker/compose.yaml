# export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
# docker compose -f docker/compose.yaml up --build --detach --scale worker=4
name: smoteopt

x-node: &node
  image: smoteopt:0.1.0
  init: true
  restart: unless-stopped
  shm_size: 2gb # Ray's object store
  environment: &environment
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set RAY_AUTH_TOKEN to a long random text}

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: ray start --head --block --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
    environment:
      <<: *environment
      # Passed on if they are set. Workers never touch storage.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_REGION:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
      AWS_ENDPOINT_URL_S3:
      SMOTEOPT_OUTAGE_SECONDS:
    ports:
      - 127.0.0.1:8265:8265
    volumes:
      - runs:/runs
    healthcheck:
      test: ray health-check --address=127.0.0.1:6379
      interval: 10s
      timeout: 20s
      start_period: 30s

  worker:
    <<: *node
    pull_policy: never # the head's build makes the image
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: 2

volumes:
  runs:
