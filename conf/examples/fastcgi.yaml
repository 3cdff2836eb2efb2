# FastCGI programs expect the listener as their standard input. Point nginx's fastcgi_pass at this port.
services:
  web:
    command: php-cgi
    workers: 4
    listen: 127.0.0.1:8000
    pass: stdin
    env:
      PHP_FCGI_MAX_REQUESTS: 0
