# Debian's nginx, with its files under /etc/nginx. For nginx in front of an app, see nginx/kume.yaml.
services:
  web:
    command: nginx -c /etc/nginx/nginx.conf -e stderr -g "daemon off;"
    listen: http://0.0.0.0:80
