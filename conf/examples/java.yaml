# Any JVM server that listens on $PORT, or on 8000. One worker is enough: a restart starts the new one
# before it retires the old, so leave memory for two.
services:
  web:
    command: java -jar app.jar
    listen: http://127.0.0.1:8000
    start_timeout: 2m
