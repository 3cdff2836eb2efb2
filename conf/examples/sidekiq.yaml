# On SIGTERM, Sidekiq gives its jobs 25 seconds, then puts the rest back in the queue.
services:
  jobs:
    command: sidekiq --require ./jobs.rb
    ready: notify # so that a restart waits until the app has loaded
