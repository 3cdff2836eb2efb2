# A database, a step that prepares it, a web pool and a nightly job. Needs redis-server.
#
#   supervisor -c stack.yaml                        they start in order, and stop in reverse
#   supervisor -c stack.yaml restart prepare web    a deploy; web is left alone if prepare fails
services:
  redis:
    command: >-
      redis-server --bind 127.0.0.1 --port ${REDIS_PORT:-8433} --dir "${KUME_STATE_DIR}"
      --appendonly yes --appendfsync always
    ready: &answers
      exec: redis-cli -e -p ${REDIS_PORT:-8433} ping
    health:
      <<: *answers
      interval: 10s

  prepare: # where a real service would run its migrations
    type: oneshot
    command: redis-cli -e -p ${REDIS_PORT:-8433} setnx library:opened yes
    depends_on: [redis]

  web:
    command: ["${KUME_BIN}/worker"]
    workers: 3
    listen: 127.0.0.1:${WEB_PORT:-8431}
    pass: activation
    ready: notify
    watchdog: 10s
    env:
      ODUNC_STORE: redis://127.0.0.1:${REDIS_PORT:-8433}
    depends_on: [prepare]

  snapshot:
    schedule: "30 3 * * *"
    command: redis-cli -e -p ${REDIS_PORT:-8433} --rdb "${KUME_STATE_DIR}/nightly.rdb"
    timeout: 10m
    depends_on: [redis]
