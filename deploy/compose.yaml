# Needs ./models and ./keys: see docs/deployment.md.
name: streamhmm

services:
  server:
    image: streamhmm:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      STREAMHMM_KEY: /keys/server.key_secret
      STREAMHMM_AUTHORIZED: /keys/clients
      # The health check connects with the server's own pair.
      STREAMHMM_SERVER_KEY: /keys/server.key
      STREAMHMM_METRICS: 0.0.0.0:9570
      STREAMHMM_EXPOSE_METRICS: "true"
    ports:
      - "5570:5570"
      # Subscribers are told this port's number, so both sides must be the same.
      - "5571:5571"
      - "127.0.0.1:9570:9570"
    volumes:
      - ./models:/models:ro
      - ./keys:/keys:ro
      - state:/state
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 2g
    restart: unless-stopped
    stop_grace_period: 60s

volumes:
  state:
