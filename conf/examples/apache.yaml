# Debian's Apache, with the variables of /etc/apache2/envvars. It will not start while its pid file names a live
# process, so the old one stops first, and connections wait meanwhile.
services:
  web:
    command: apache2 -d /etc/apache2 -D FOREGROUND
    listen: http://0.0.0.0:80
    overlap: false
    env:
      APACHE_RUN_USER: www-data
      APACHE_RUN_GROUP: www-data
      APACHE_RUN_DIR: /run/apache2
      APACHE_PID_FILE: /run/apache2/apache2.pid
      APACHE_LOG_DIR: /var/log/apache2
