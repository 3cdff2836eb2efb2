# An embedded Jetty on $PORT. A restart starts the new JVM before it retires the old, so leave memory for two.
services:
  web:
    command: java -cp "lib/*:." App
    listen: http://127.0.0.1:8000
