# Django on gunicorn, which forks its own processes.
services:
  web:
    command: gunicorn --workers 2 --threads 4 mysite.wsgi
    listen: http://127.0.0.1:8000
