# The configuration of kume.service, at /etc/kume/kume.yaml. After a change: systemctl reload kume
# The supervisor runs as root, and so does a service that names no `user`.
include: [conf.d/*.yaml]
services:
  odunc: # an example to replace: the lending service, on loopback
    command: ["${KUME_BIN}/worker"]
    user: kume
    workers: 3
    listen: 127.0.0.1:8431
    pass: activation
