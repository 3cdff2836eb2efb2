# An Erlang server on $PORT. Old and new overlap in a restart, so a node with a fixed name needs `overlap: false`.
services:
  web:
    command: erl -noinput -s app
    listen: http://127.0.0.1:8000
    ready: {http: /} # inets accepts before it is set up, but answers with errors
