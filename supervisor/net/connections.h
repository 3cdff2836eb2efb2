#pragma once

#include <functional>
#include <memory>

namespace kume::net {

inline constexpr int kSilenceSeconds = 10;  // allowed for each read and write, and between requests

// Gives each connection a thread, so that a stalled client holds up nobody. At the limit, the connection
// that has been quiet longest makes room.
class Connections {
 public:
  // Called as each request ends, and with true to have the connection closed last.
  using OnActivity = std::function<void(bool priority)>;
  // Serves a blocking socket to its end, and leaves it open. An exception ends only that connection.
  using Service = std::function<void(int socket, const OnActivity& on_activity)>;

  Connections();

  // For new connections.
  void serve_with(Service service);
  // Takes a connection, if one waits. Where no thread can be started, `may_serve_inline` has it served on the
  // caller's. False if descriptors or memory have run out, and the caller should pause.
  bool accept(int listener, bool may_serve_inline);
  void hang_up();
  bool empty() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace kume::net
