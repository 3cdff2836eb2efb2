# On SIGTERM, Celery finishes the tasks that it has begun. Raise `stop_timeout` if one can take over 30 seconds.
services:
  jobs:
    command: celery --app tasks worker --concurrency 2
