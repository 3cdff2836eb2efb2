#include "runtime/detach.h"

#include <fcntl.h>

#include <cstdio>
#include <tuple>

#include "common/log.h"
#include "os/streams.h"

namespace kume::runtime {

Result<Detachment> Detachment::fork() {
  os::Pipe pipe = KUME_TRY(os::output_pipe());
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child < 0) return errno_error("cannot go into the background");
  if (child > 0) {
    pipe.write.reset();
    ::fcntl(pipe.read.get(), F_SETFL, 0);
    unsigned char status = 1;
    if (::read(pipe.read.get(), &status, 1) != 1) log_line("supervisor: it died during start-up");
    ::_exit(status);
  }

  // Whoever reads our output must see it end when the parent does.
  ::setsid();
  Detachment detachment;
  detachment.parent_ = std::move(pipe.write);
  detachment.errors_ = ::fdopen(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), fd);
  return detachment;
}

void Detachment::finish(int status) {
  if (errors_ != nullptr) std::fclose(std::exchange(errors_, nullptr));
  const auto byte = static_cast<unsigned char>(status);
  if (parent_) std::ignore = ::write(parent_.get(), &byte, 1);
  parent_.reset();
}

}  // namespace kume::runtime
