// bench_client PORT CLIENTS keep-alive|close PAUSE_US
// Each client GETs /durum from loopback, one request at a time, and never retries. When standard input ends,
// it awaits the answers under way and prints {"sent", "lost", "worst_ms"}.
// A request is lost unless a whole 200 answer with a Content-Length comes within 3 seconds.
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kMostClients = 64, kPauseAfterLossUs = 10000 };
enum Outcome { kLost, kAnswered, kAnsweredAndClosed };

struct Client {
  pthread_t thread;
  long sent, lost;
  double worst_ms;
};

static struct sockaddr_in address = {.sin_family = AF_INET};
static bool keep_alive;
static long pause_us;
static atomic_bool stopping;

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return ((double)now.tv_sec * 1e3) + ((double)now.tv_nsec / 1e6);
}

static int dial(void) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (fd < 0) return -1;
  const struct timeval patience = {.tv_sec = 3};
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (connect(fd, (const struct sockaddr*)&address, sizeof address) == 0) return fd;
  close(fd);
  return -1;
}

static bool closed_by_server(int fd) {
  char byte = 0;
  return recv(fd, &byte, 1, MSG_DONTWAIT | MSG_PEEK) == 0;
}

static enum Outcome ask(int fd) {
  const char* request = keep_alive ? "GET /durum HTTP/1.1\r\nHost: localhost\r\n\r\n"
                                   : "GET /durum HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
  if (send(fd, request, strlen(request), MSG_NOSIGNAL) < 0) return kLost;
  char answer[4096];
  for (size_t size = 0;;) {
    const ssize_t got = recv(fd, answer + size, sizeof answer - 1 - size, 0);
    if (got <= 0) return kLost;
    size += got;
    answer[size] = '\0';
    const char* head_end = strstr(answer, "\r\n\r\n");
    if (!head_end) continue;
    const char* length = strcasestr(answer, "\ncontent-length:");
    if (!length || strncmp(answer + strlen("HTTP/1.1 "), "200", 3) != 0) return kLost;
    if (answer + size - (head_end + 4) < strtol(strchr(length, ':') + 1, NULL, 10)) continue;
    return keep_alive && !strcasestr(answer, "\nconnection: close") ? kAnswered : kAnsweredAndClosed;
  }
}

static void* run(void* argument) {
  struct Client* client = argument;
  int fd = -1;
  while (!stopping) {
    const double began = now_ms();
    if (fd < 0) fd = dial();
    const enum Outcome outcome = fd < 0 ? kLost : ask(fd);
    const double took = now_ms() - began;
    if (took > client->worst_ms) client->worst_ms = took;
    client->sent += 1;
    client->lost += outcome == kLost;
    if (outcome == kLost || pause_us > 0) usleep(outcome == kLost ? kPauseAfterLossUs : pause_us);
    // As a connection pool does, look before reusing: a close that has already arrived loses nothing.
    if (fd >= 0 && (outcome != kAnswered || closed_by_server(fd))) {
      close(fd);
      fd = -1;
    }
  }
  return NULL;
}

int main(int argc, char** argv) {
  const long count = argc == 5 ? strtol(argv[2], NULL, 10) : 0;
  if (count < 1 || count > kMostClients) return 2;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(strtol(argv[1], NULL, 10));
  keep_alive = strcmp(argv[3], "keep-alive") == 0;
  pause_us = strtol(argv[4], NULL, 10);

  static struct Client clients[kMostClients];
  for (long i = 0; i < count; ++i) {
    if (pthread_create(&clients[i].thread, NULL, run, &clients[i]) != 0) return 1;
  }
  while (getchar() != EOF) {
  }
  stopping = true;
  struct Client all = {0};
  for (long i = 0; i < count; ++i) {
    pthread_join(clients[i].thread, NULL);
    all.sent += clients[i].sent;
    all.lost += clients[i].lost;
    if (clients[i].worst_ms > all.worst_ms) all.worst_ms = clients[i].worst_ms;
  }
  printf("{\"sent\": %ld, \"lost\": %ld, \"worst_ms\": %f}\n", all.sent, all.lost, all.worst_ms);
}
