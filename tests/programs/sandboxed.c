// Uses sockets and descriptors in ordinary ways, under a seccomp filter that kills it for the system calls by
// which a library would look at them. It prints "undisturbed" if it lives.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DENY(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)

// It executes itself again afterwards, so that the library can't know of it.
static void confine(void) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                DENY(getsockname),
                                DENY(getpeername),
                                DENY(getsockopt),
                                DENY(getpid),
                                DENY(getdents64),
                                DENY(madvise),
#ifdef __x86_64__
                                DENY(fstat),
#endif
                                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) _exit(2);
}

static int pass(const int channel[2], int fd) {
  char byte = 0;
  struct iovec part = {&byte, 1};
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
  } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  if (sendmsg(channel[0], &message, 0) != 1 || recvmsg(channel[1], &message, 0) != 1) _exit(3);
  memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
  return fd;
}

int main(int count, char** arguments) {
  if (count == 1) {
    closefrom(3);
    confine();
    return execl("/proc/self/exe", arguments[0], "confined", NULL);
  }
  int channel[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, channel);
  const int passed = pass(channel, channel[1]);
  const int on = 1;
  char byte;
  if (write(channel[0], "x", 1) != 1 || read(passed, &byte, 1) != 1) return 4;
  fcntl(passed, F_SETFL, O_NONBLOCK);
  ioctl(dup(passed), FIONBIO, &on);

  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const struct sockaddr_in any = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  if (bind(listener, (const struct sockaddr*)&any, sizeof any) != 0 || listen(listener, 1) != 0) return 5;
  const int set = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {0}};
  epoll_ctl(set, EPOLL_CTL_ADD, listener, &event);
  epoll_wait(set, &event, 1, 0);
  poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0);
  accept(listener, NULL, NULL);
  shutdown(passed, SHUT_RDWR);
  close(set);
  closefrom(3);
  return write(1, "undisturbed\n", 12) != 12;
}
