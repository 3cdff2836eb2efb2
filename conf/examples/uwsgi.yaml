# A WSGI app on uWSGI. Without --die-on-term, uWSGI before 2.1 reloads on SIGTERM instead of stopping.
services:
  web:
    command: >-
      uwsgi --plugin python3 --master --die-on-term --processes 2 --threads 4
      --http-socket 127.0.0.1:${PORT} --add-header "Connection: close" --module mysite.wsgi
    listen: http://127.0.0.1:8000
