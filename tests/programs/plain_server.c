// A textbook server: it binds $PORT, blocks in accept, and gives up at any error.
//   plain_server           a thread for each connection
//   plain_server stdio     one connection at a time, through a FILE
//   plain_server lines     not HTTP: answers a line that holds a number after that many milliseconds
//   plain_server stdin     FastCGI style: the listener is descriptor 0, and SIGTERM lets a request finish
// SIGUSR1 has a handler with SA_RESTART, and SIGUSR2 one without.
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PIECE "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n"
#define RESPONSE "HTTP/1.1 200 OK\r\nContent-Length: 129\r\n\r\n" PIECE PIECE PIECE

static volatile sig_atomic_t stopping;

static void note(int number) {
  if (number == SIGTERM) stopping = 1;
}

static void die(const char* step) {
  perror(step);
  exit(1);
}

static int answer_request(int client) {
  char request[4096];
  size_t size = 0;
  while (size < 4 || memcmp(request + size - 4, "\r\n\r\n", 4) != 0) {
    const ssize_t got = read(client, request + size, sizeof request - size);
    if (got <= 0) return 0;
    size += got;
  }
  return write(client, RESPONSE, strlen(RESPONSE)) > 0;
}

static void* serve_http(void* argument) {
  const int client = (int)(intptr_t)argument;
  while (answer_request(client)) {
  }
  close(client);
  return NULL;
}

static void* serve_lines(void* argument) {
  const int client = (int)(intptr_t)argument;
  for (char line[64] = ""; read(client, line, sizeof line - 1) > 0;) {
    usleep(strtol(line, NULL, 10) * 1000);
    if (write(client, "done\n", 5) < 0) break;
  }
  close(client);
  return NULL;
}

static void serve_stdio(int client) {
  FILE* stream = fdopen(client, "r");
  for (char line[1024]; fgets(line, sizeof line, stream) != NULL;) {
    if (strcmp(line, "\r\n") != 0) continue;
    dprintf(client, RESPONSE);
    break;
  }
  fclose(stream);
}

static int drain_itself(void) {
  sigset_t term, before;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, &before);
  signal(SIGTERM, note);
  struct pollfd listener = {0, POLLIN, 0};
  while (!stopping) {
    const int client = ppoll(&listener, 1, NULL, &before) > 0 ? accept(0, NULL, NULL) : -1;
    if (client < 0) continue;
    answer_request(client);
    close(client);
  }
  return 0;
}

int main(int count, char** arguments) {
  const char* mode = count > 1 ? arguments[1] : "";
  signal(SIGPIPE, SIG_IGN);
  if (strcmp(mode, "stdin") == 0) return drain_itself();
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART}, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = note}, NULL);

  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(strtol(getenv("PORT"), NULL, 10))};
  if (bind(listener, (struct sockaddr*)&address, sizeof address) < 0) die("bind");
  if (listen(listener, 1) < 0) die("listen");
  for (;;) {
    const int client = accept(listener, NULL, NULL);
    if (client < 0) die("accept");
    if (strcmp(mode, "stdio") == 0) {
      serve_stdio(client);
      continue;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, strcmp(mode, "lines") == 0 ? serve_lines : serve_http,
                   (void*)(intptr_t)client);
    pthread_detach(thread);
  }
}
