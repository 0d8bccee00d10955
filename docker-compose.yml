# docs/deployment.md says how to use this. The three secrets have no defaults.
x-sweeplaw: &sweeplaw
  build: .
  init: true
  restart: unless-stopped
  # With less than 10 GB, Ray keeps datasets on the disk instead. Only what is used takes memory.
  shm_size: 11gb
  # A program has 25 s to save, and its files are uploaded after that.
  stop_grace_period: 3m

x-worker: &worker
  <<: *sweeplaw
  command: [worker]
  environment:
    SWEEPLAW_ADDRESS: head:6379
    SWEEPLAW_CLUSTER_TOKEN: ${SWEEPLAW_CLUSTER_TOKEN:?set it to a long random secret}
  networks: [cluster]
  volumes:
    - data:/var/lib/sweeplaw-data
  depends_on:
    server: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import psutil, sys; sys.exit(all(each.info['name'] != 'raylet' for each in psutil.process_iter(['name'])))
    interval: 15s
    start_period: 60s

services:
  database:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: sweeplaw
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
    networks: [storage]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sweeplaw]
      interval: 5s
      start_period: 30s

  server:
    <<: *sweeplaw
    command: [serve]
    environment:
      SWEEPLAW_HOST: 0.0.0.0
      SWEEPLAW_PORT: "8000"
      SWEEPLAW_TOKEN: ${SWEEPLAW_TOKEN:?set it to a long random secret}
      SWEEPLAW_DATABASE_URL: postgresql://sweeplaw@database:5432/sweeplaw
      # Apart from the URL, so that any character may be in it.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
      # The server is on two networks, and this name is its address on the workers' one.
      SWEEPLAW_CLUSTER: head:6379
      SWEEPLAW_CLUSTER_TOKEN: ${SWEEPLAW_CLUSTER_TOKEN:?set it to a long random secret}
      SWEEPLAW_CPUS: "0"
    networks:
      storage:
      cluster: {aliases: [head]}
    ports:
      - ${SWEEPLAW_PUBLISH:-127.0.0.1:8000}:8000
    volumes:
      - home:/var/lib/sweeplaw
      - data:/var/lib/sweeplaw-data
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get('http://127.0.0.1:8000/api/v1/health', trust_env=False).raise_for_status()
      interval: 10s
      start_period: 60s

  cpu-worker:
    <<: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

networks:
  storage: {internal: true}
  cluster:

volumes:
  database:
  home:
  data:
