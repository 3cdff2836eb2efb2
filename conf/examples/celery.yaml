# On SIGTERM, Celery finishes the tasks that it has begun. Raise `stop_timeout` if one can take over 30 seconds.
# With a Redis broker, use a recent Celery: 5.2 can lose a task whenever it stops, and 5.6 does not.
services:
  jobs:
    command: celery --app tasks worker --concurrency 2
