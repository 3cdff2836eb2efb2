# The old PostgreSQL ends before the new one starts, and TCP connections wait meanwhile. Run initdb first.
services:
  postgres:
    command: /usr/lib/postgresql/15/bin/postgres -D /var/lib/postgresql/data -k /run/postgresql -p ${PORT}
    user: postgres
    listen: 5432
    ready: notify # it accepts while it starts up, but answers with errors
    drain_timeout: 5s # pooled connections never end by themselves
    stop_signal: INT # on TERM it waits for every client to leave
