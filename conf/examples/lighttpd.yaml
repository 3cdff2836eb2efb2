# Debian's lighttpd, with its files under /etc/lighttpd.
services:
  web:
    command: lighttpd -D -f /etc/lighttpd/lighttpd.conf
    listen: http://0.0.0.0:80
