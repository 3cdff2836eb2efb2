#include "runtime/attach_socket.h"

#include <sys/stat.h>

#include "common/file.h"
#include "os/unix_socket.h"
#include "server/access.h"

namespace kume::runtime {

using namespace std::chrono_literals;

void AttachSocket::open() {
  if (listener_) return;
  const std::string path = runtime_dir_.attach_socket();
  Result<Fd> bound = os::listen_unix(path);
  if (!bound) return log_.write(logs::Level::error, logs::EventKind::runtime_dir, "", bound.error().message);
  ::chmod(path.c_str(), 0666);  // each caller is checked, against the group that is then configured
  listener_ = *std::move(bound);
  resume_.after(0s);
}

void AttachSocket::restore() {
  if (!listener_ || path_exists(runtime_dir_.attach_socket())) return;
  watch_.reset();
  resume_.cancel();
  listener_.reset();
  open();
}

void AttachSocket::accept() {
  const Fd connection(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  // Neither a flood of callers nor a lack of descriptors may keep the loop busy.
  watch_.reset();
  resume_.after(10ms);
  if (!connection || !server::peer_may_command(connection.get(), runtime_dir_.owner, group_())) return;
  log_.write(logs::Level::info, logs::EventKind::attach, "",
             fmt::format("uid {} has attached to a terminal", os::peer_credentials(connection.get()).uid));
  keeper_.pass_attachment(connection);
}

}  // namespace kume::runtime
