#include "proxy/choice.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "common/fd.h"
#include "preloader/activation.h"
#include "preloader/obstacles.h"

namespace kume::proxy {
namespace {

bool file_mentions(const std::string& path, std::initializer_list<std::string_view> words) {
  constexpr off_t kOverlap = 64;  // longer than any word
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string block(size_t{1} << 16, '\0');
  for (off_t at = 0;; at += std::ssize(block) - kOverlap) {
    const ssize_t size = ::pread(file.get(), block.data(), block.size(), at);
    if (size <= 0) return false;
    for (const std::string_view word : words) {
      if (::memmem(block.data(), size, word.data(), word.size()) != nullptr) return true;
    }
  }
}

// Even a stripped Go program keeps the names of its functions. Of another, only its strings may be left.
bool may_listen(const std::string& program, preloader::Obstacle obstacle) {
  if (obstacle == preloader::Obstacle::go) return file_mentions(program, {"net.(*TCPListener).Accept"});
  return file_mentions(program, {"listen", "Listen", "PORT"});
}

// A command that names the port means to bind it.
bool takes_socket(const std::string& program, std::span<const std::string> arguments,
                  const config::Process& process) {
  return !preloader::names_a_listener(arguments, process) &&
         file_mentions(program, {"LISTEN_FDS", "net.FileListener", "net.fileListener"});
}

}  // namespace

Choice choose(const std::string& program, std::span<const std::string> arguments,
              const config::Process& process, const std::function<bool(const std::string&)>& is_program) {
  using preloader::Obstacle;
  const Obstacle obstacle = preloader::inspect_program(program).obstacle;
  if (obstacle != Obstacle::go && obstacle != Obstacle::static_link) return {};
  if (std::ranges::any_of(arguments.subspan(1), is_program)) return {};
  if (!may_listen(program, obstacle)) return {};
  return {obstacle == Obstacle::go ? "is a Go program" : "is statically linked",
          takes_socket(program, arguments, process)};
}

bool passes_port(const std::string& program, std::span<const std::string> arguments,
                 const config::Process& process) {
  using preloader::Obstacle;
  if (process.port_pass == config::Pass::activation) return true;
  const Obstacle obstacle = preloader::inspect_program(program).obstacle;
  if (obstacle != Obstacle::go && obstacle != Obstacle::static_link) return false;
  // `pass: proxy` asks a program to bind $PORT, unless it has no code for that.
  if (process.port_pass == config::Pass::proxy &&
      (obstacle != Obstacle::go || file_mentions(program, {"net.(*sysListener).listenTCP"}))) {
    return false;
  }
  return takes_socket(program, arguments, process);
}

}  // namespace kume::proxy
