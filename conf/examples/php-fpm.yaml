# Debian's PHP-FPM, whose pool listens on a Unix socket. Requests wait in the socket's queue during a restart.
services:
  php:
    command: php-fpm8.2 --nodaemonize --fpm-config /etc/php/8.2/fpm/php-fpm.conf
    listen:
      address: unix:/run/php/php8.2-fpm.sock
      owner: www-data:www-data
