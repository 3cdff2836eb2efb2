services:
  included:
    command: sleep 1
