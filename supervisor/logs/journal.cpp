#include "logs/journal.h"

#include <sys/un.h>

#include "logs/text.h"

namespace kume::logs {

std::optional<Journal> Journal::behind(int stream) {
  constexpr std::string_view kStreamName = "stdout";
  sockaddr_un peer{};
  socklen_t size = sizeof peer - 1;
  if (::getpeername(stream, reinterpret_cast<sockaddr*>(&peer), &size) != 0 || peer.sun_family != AF_UNIX)
    return std::nullopt;
  // A unit with a LogNamespace has a journal in another directory.
  const std::string path = peer.sun_path;
  if (!path.ends_with(kStreamName)) return std::nullopt;
  const auto address = socket_address({.path = path.substr(0, path.size() - kStreamName.size()) + "socket"});
  Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!address || !socket) return std::nullopt;
  return Journal(std::move(socket), *address);
}

size_t Journal::send(std::string_view identifier, std::string_view lines) const {
  constexpr size_t kMaxMessage = size_t{48} << 10;  // where journald cuts the lines of a stream
  const std::string_view line = lines.substr(0, lines.find('\n'));
  std::string_view rest = line.substr(3);
  do {
    const std::string_view piece = rest.substr(0, whole_characters(rest, kMaxMessage));
    const std::string entry = fmt::format(
        "PRIORITY={}\nSYSLOG_FACILITY=3\nSYSLOG_IDENTIFIER={}\nMESSAGE={}\n", line[1], identifier, piece);
    if (::sendto(socket_.get(), entry.data(), entry.size(), MSG_NOSIGNAL, address_.get(), address_.size) < 0)
      return 0;
    rest.remove_prefix(piece.size());
  } while (!rest.empty());
  return line.size() + 1;
}

}  // namespace kume::logs
