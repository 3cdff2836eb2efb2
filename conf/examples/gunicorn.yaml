# A WSGI app, such as Django's or Flask's. gunicorn finds the socket by itself, and forks its own processes.
# It counts as ready only once one of them has imported the app.
services:
  web:
    command: gunicorn --workers 2 --threads 4 app:application
    listen: http://127.0.0.1:8000
