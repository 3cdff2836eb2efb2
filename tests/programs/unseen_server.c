// An HTTP server that gets round libc as some runtimes do. It binds $PORT, and answers with its pid.
//   unseen_server epoll|edge|poll   waits by a system call of its own, on a second thread
//   unseen_server accept            also accepts that way
//   unseen_server spawn             hands each connection to `sh -c "$HANDLER"` by posix_spawn, and closes it
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char* mode;
static int listener;

static long raw(long number, long a, long b, long c, long d) {
#if defined(__x86_64__)
  register long fourth __asm__("r10") = d;
  register long fifth __asm__("r8") = 0;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth)
                   : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = 0;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
  return x0;
#else
  return syscall(number, a, b, c, d, 0);
#endif
}

static int is(const char* name) { return strcmp(mode, name) == 0; }

static void* answer(void* argument) {
  const int client = (int)(intptr_t)argument;
  char request[4096];
  for (ssize_t size; (size = read(client, request, sizeof request)) > 0;) {
    if (size < 4 || memcmp(request + size - 4, "\r\n\r\n", 4) != 0) continue;
    char response[128];
    const int length =
        snprintf(response, sizeof response, "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n%10d", getpid());
    if (write(client, response, length) < 0) break;
  }
  close(client);
  return NULL;
}

static void hand_over(int client) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, client, 0);
  posix_spawn_file_actions_adddup2(&actions, client, 1);
  char* arguments[] = {"sh", "-c", getenv("HANDLER"), NULL};
  posix_spawn(NULL, "/bin/sh", &actions, NULL, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(client);
}

static void* serve(void* unused) {
  const int set = epoll_create1(EPOLL_CLOEXEC);
  struct epoll_event event = {EPOLLIN | (is("edge") ? EPOLLET : 0), {.ptr = &listener}};
  if (!is("poll")) raw(SYS_epoll_ctl, set, EPOLL_CTL_ADD, listener, (long)&event);
  for (struct pollfd watched = {listener, POLLIN, 0};;) {
    is("poll") ? raw(SYS_ppoll, (long)&watched, 1, 0, 0) : raw(SYS_epoll_pwait, set, (long)&event, 1, -1);
    for (long client; (client = is("accept") ? raw(SYS_accept4, listener, 0, 0, 0)
                                             : accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
      dprintf(1, "accepted\n");
      pthread_t thread;
      if (is("spawn")) {
        hand_over((int)client);
      } else if (pthread_create(&thread, NULL, answer, (void*)client) == 0) {
        pthread_detach(thread);
      }
    }
  }
  return unused;
}

int main(int count, char** arguments) {
  mode = arguments[count - 1];
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_IGN);
  listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(strtol(getenv("PORT"), NULL, 10))};
  if (bind(listener, (struct sockaddr*)&address, sizeof address) < 0 || listen(listener, 128) < 0) return 1;
  while (access("hold", F_OK) == 0) usleep(10000);
  pthread_t thread;
  pthread_create(&thread, NULL, serve, NULL);
  return pthread_join(thread, NULL);
}
