// notify TEXT: sends one datagram to NOTIFY_SOCKET.
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char** argv) {
  const char* name = getenv("NOTIFY_SOCKET");
  struct sockaddr_un target = {.sun_family = AF_UNIX};
  if (argc != 2 || name == NULL || strlen(name) >= sizeof target.sun_path) return 2;
  strncpy(target.sun_path, name, sizeof target.sun_path - 1);
  if (name[0] == '@') target.sun_path[0] = '\0';
  const socklen_t size = offsetof(struct sockaddr_un, sun_path) + strlen(name);
  return sendto(socket(AF_UNIX, SOCK_DGRAM, 0), argv[1], strlen(argv[1]), 0, (struct sockaddr*)&target,
                size) < 0;
}
