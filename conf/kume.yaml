# Three copies of the lending service behind one socket.
status:
  listen: 127.0.0.1:8432 # the dashboard, /durum and /metrics
services:
  odunc:
    command: ["${KUME_BIN}/worker"]
    workers: 3
    listen: 127.0.0.1:8431
    pass: activation # it takes the socket by LISTEN_FDS and drains itself
