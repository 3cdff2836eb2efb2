# The lending service in a container. ODUNC_STORE, from the environment, names the store.
state_dir: ${ODUNC_STATE_DIR:-/var/lib/kume}
services:
  odunc:
    command: ["${KUME_BIN}/worker", --trusted-proxy, "${ODUNC_PROXY:-127.0.0.1}"]
    workers: ${ODUNC_WORKERS:-auto}
    listen: 0.0.0.0:8431
    pass: activation
    watchdog: 30s
