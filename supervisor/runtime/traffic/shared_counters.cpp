#include "runtime/traffic/shared_counters.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace kume::runtime {

// Only a memfd has seals, and one of huge pages cannot have this size.
Result<SharedCounters> SharedCounters::map(int fd) {
  const int seals = ::fcntl(fd, F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(fd, &status) != 0 ||
      status.st_size != sizeof(AnswerCounters))
    return error("its counters are not a sealed memfd of {} bytes", sizeof(AnswerCounters));
  SharedCounters shared;
  shared.file_.reset(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
  void* memory = ::mmap(nullptr, sizeof(AnswerCounters), PROT_READ | PROT_WRITE, MAP_SHARED, shared.fd(), 0);
  if (memory == MAP_FAILED) return errno_error("cannot map its counters");
  shared.counters_.reset(static_cast<AnswerCounters*>(memory));
  return shared;
}

void SharedCounters::Unmap::operator()(AnswerCounters* counters) const {
  ::munmap(counters, sizeof *counters);
}

}  // namespace kume::runtime
