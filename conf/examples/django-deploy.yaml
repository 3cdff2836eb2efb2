# A Django project in releases/NAME, deployed with `supervisor deploy releases/NAME`. Run initdb first.
# PostgreSQL and Redis do not go through `current`, so a deploy leaves them alone.
x-app: &app
  dir: current
  env:
    DJANGO_SETTINGS_MODULE: shop.settings
    PGHOST: 127.0.0.1
    PGPORT: 5432
    CELERY_BROKER_URL: redis://127.0.0.1:6379

services:
  postgres:
    command: /usr/lib/postgresql/15/bin/postgres -D /var/lib/postgresql/data -k /run/postgresql -p ${PORT}
    user: postgres
    listen: 5432
    ready: notify
    drain_timeout: 5s
    stop_signal: INT

  redis:
    command: >-
      redis-server --port ${PORT} --dir "${KUME_STATE_DIR}" --appendonly yes --appendfsync always --supervised auto
    listen: 6379
    ready: notify
    drain_timeout: 5s

  migrate:
    <<: *app
    type: oneshot
    command: python manage.py migrate --no-input
    depends_on: postgres

  web:
    <<: *app
    command: gunicorn --bind 127.0.0.1:${PORT} --threads 4 --no-control-socket shop.wsgi
    workers: 2
    listen: http://127.0.0.1:8000
    health: {http: /up}
    depends_on: [migrate, redis]

  jobs:
    <<: *app
    # Celery's default pool, prefork, can take 30 seconds to stop, and can run a task twice.
    command: celery --app shop.tasks worker --pool threads --concurrency 4 --without-mingle
    depends_on: [migrate, redis]

  report:
    <<: *app
    command: python manage.py report
    schedule: "30 2 * * *"
    depends_on: migrate
