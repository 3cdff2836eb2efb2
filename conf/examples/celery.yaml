# On SIGTERM, Celery finishes the tasks that it has begun. Under load its pool can then take 30 seconds more to end, and
# only then does it give back the tasks that it had fetched ahead. Keep `stop_timeout` that far above your longest task.
# With a Redis broker, use a recent Celery: 5.2 can lose a task whenever it stops, and 5.6 does not.
services:
  jobs:
    command: celery --app tasks worker --concurrency 2
    stop_timeout: 90s
