# A restart empties the cache. New connections wait for the new process.
services:
  cache:
    command: memcached --listen 127.0.0.1 --port ${PORT}
    user: nobody
    listen: 11211
    drain_timeout: 5s # pooled connections never end by themselves
