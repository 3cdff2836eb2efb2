# Debian's HAProxy, with a frontend that binds port 80.
services:
  web:
    command: haproxy -db -f /etc/haproxy/haproxy.cfg
    listen: http://0.0.0.0:80
