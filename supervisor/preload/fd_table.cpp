#include "preload/fd_table.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "preload/next.h"

namespace kume::preload {
namespace {

std::atomic<uint64_t> first_page[kFdsPerPage];
std::atomic<pid_t> owner;
std::atomic<uint32_t> forks;
#ifdef KUME_SEES_VFORK
std::atomic<bool> may_share_memory;
#else
std::atomic<bool> may_share_memory = true;
#endif

std::atomic<uint64_t>* make_page(unsigned number) {
  if (number == 0) return fd_pages[0] = first_page;
  void* memory = mmap(nullptr, sizeof first_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  std::atomic<uint64_t>* none = nullptr;
  if (!fd_pages[number].compare_exchange_strong(none, static_cast<std::atomic<uint64_t>*>(memory))) {
    munmap(memory, sizeof first_page);
  }
  return fd_pages[number];
}

struct stat status_of(int fd) {
  const KeepErrno keep;
  struct stat status = {};
#if defined(__x86_64__) || defined(__aarch64__)
  NEXT(syscall)(SYS_fstat, fd, &status);  // glibc's goes through a path look-up, at twice the cost
#else
  fstat(fd, &status);
#endif
  return status;
}

}  // namespace

void set_fd_info(int fd, FdInfo info) {
  const auto number = static_cast<unsigned>(fd);
  if (number >= kFdsPerPage * kFdPages) return;
  std::atomic<uint64_t>* page = fd_pages[number / kFdsPerPage];
  if ((info.kind == Kind::listener || info.kind == Kind::connection) && !holds_lent_socket) {
    owner = getpid();
    holds_lent_socket = true;
  }
  if (page == nullptr && info.kind != Kind::none && (number < kFdsPerPage || holds_lent_socket))
    page = make_page(number / kFdsPerPage);
  if (page != nullptr)
    page[number % kFdsPerPage].store(std::bit_cast<uint64_t>(info), std::memory_order_release);
}

uint32_t file_inode(int fd) { return status_of(fd).st_ino; }

uint32_t socket_inode(int fd) {
  const struct stat status = status_of(fd);
  return S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void follow_forks(void (*in_child)()) {
  static void (*notify)();
  notify = in_child;
  // glibc exports the first name, and musl the second, which ignores the last argument.
  void* at_fork = dlsym(RTLD_DEFAULT, "__register_atfork");
  if (at_fork == nullptr) at_fork = dlsym(RTLD_DEFAULT, "pthread_atfork");
  using Handler = void (*)();
  reinterpret_cast<int (*)(Handler, Handler, Handler, void*)>(at_fork)([] { ++forks; }, nullptr,
                                                                       [] {
                                                                         owner =
                                                                             holds_lent_socket ? getpid() : 0;
                                                                         notify();
                                                                       },
                                                                       nullptr);
}

void note_child(Memory memory) {
  ++forks;
  if (memory == Memory::unknown) may_share_memory = true;
}

bool owns_fd_table() { return !may_share_memory || !holds_lent_socket || getpid() == owner; }

uint32_t fork_count() { return forks % 512; }

}  // namespace kume::preload
