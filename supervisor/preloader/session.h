#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "common/answer_counters.h"
#include "common/fd.h"
#include "common/result.h"
#include "config/spec.h"

// The supervisor's side of the preloaded library.
namespace kume::preloader {

// The library's path, free of spaces and readable by every user: the installed file, or a copy of it.
Result<std::string> library_path(const std::string& bin_dir, const std::string& runtime_dir);

// A listener that is lent to a worker when it binds that address. The worker also inherits the listeners, in
// this order, from fd 3.
struct Offer {
  int fd = -1;
  config::Listen listen;
};

// How far a worker has come with its listeners.
struct Progress {
  bool attached = false;    // a process has the library, and has bound or used a listener
  bool waiting = false;     // it has waited for connections, or tried to accept one
  uint16_t taken_port = 0;  // the last port whose bind failed with EADDRINUSE
};

// What was open on a worker when it ended.
struct Losses {
  int requests = 0;  // connections whose client awaited an answer, or the rest of one
  int streams = 0;   // those that may have been in use: upgraded, encrypted, or not understood
  int idle = 0;
};

// A worker's HTTP requests whose answers have not begun.
struct Unanswered {
  uint32_t waiting = 0;
  uint32_t closed = 0;  // so far
};

// The supervisor's link to the preloaded library in one worker and its descendants: the shared memory, and
// the requests that the library sends (see preload/layout.h). The worker is not trusted. No call blocks. A
// later supervisor can restore the session from `fd()` and `private_fds()` alone.
class Session {
 public:
  // With `gated_user`, the worker, which runs as that user, gets no connection from a shared listener until
  // `admit`.
  static Result<std::unique_ptr<Session>> create(std::span<const Offer> offers,
                                                 std::optional<uid_t> gated_user = {});
  static Result<std::unique_ptr<Session>> adopt(Fd fd, std::vector<Fd> private_fds);
  virtual ~Session() = default;

  virtual int fd() const = 0;
  virtual std::vector<int> private_fds() const = 0;
  // Adds LD_PRELOAD and the library's other variables. `socket` is the name of the datagram socket to which
  // the library sends its requests; pass each of those to `answer`.
  virtual void prepare(config::Environment& environment, std::span<const Offer> offers,
                       const std::string& library, const std::string& socket) const = 0;
  // Handles a datagram from the library, which starts with "KUME_", with the fds it carried. The datagram may
  // be dropped instead, as it is while no supervisor runs.
  virtual void answer(std::string_view message, std::span<const Fd> attached,
                      std::span<const Offer> offers) = 0;

  // The library sends a datagram whenever `waiting` or `taken_port` changes, so there is no need to poll.
  virtual Progress progress() const = 0;
  // Whether any of `processes`, which are the worker's, has loaded the library.
  virtual bool loaded(std::span<const pid_t> processes) const = 0;
  // The index of the listener to which an empty connection (a knock) should be made, to find out whether the
  // worker accepts. Nothing once that is known.
  virtual std::optional<size_t> offer_to_knock_on() const = 0;

  // They stay at zero under the library of Kume 0.1.
  virtual AnswerCounters& answers() const = 0;
  // See `count_waiting_requests`. It reads the whole connection table.
  virtual Unanswered unanswered(bool speaks_http) const = 0;

  virtual bool gated() const = 0;
  // Where a probe reaches the worker while it is gated.
  virtual std::optional<SocketAddress> private_address(size_t offer) const = 0;
  // Lets it accept from the shared listeners. True if `private_fds` has changed.
  virtual bool admit(std::span<const Offer> offers) = 0;

  // Ends its keep-alive connections while it still accepts, for a worker whose replacement can't start before
  // it has gone. False, with nothing done, unless it holds a connection and may be a web server.
  virtual bool wind_down() = 0;
  // Only has its HTTP answers say `Connection: close`, and can be taken back.
  virtual void close_after_answers(bool on) = 0;
  // Whether it may be a web server and still has a connection that was open at the previous one-second
  // sample.
  virtual bool is_winding_down() = 0;
  // Stops the worker from accepting. `overdue` means that `wind_down` has already used up `drain_timeout`, so
  // only requests on connections opened since then are waited for. For `requests_only`, see
  // core::action::Drain.
  virtual void retire(bool overdue = false, bool requests_only = false) = 0;
  // The inodes of the sockets that the worker's processes hold.
  using HeldSockets = std::function<std::set<uint64_t>()>;
  // Whether every connection has been closed for `grace`. Asked every few milliseconds after `retire`.
  virtual bool has_drained(Duration grace, const HeldSockets& held) = 0;
  // Call this just before sending the worker its stop signal.
  virtual void note_signal(const HeldSockets& held) = 0;
  // Call this once all its processes have ended. If it exited with success, connections whose protocol the
  // library can't follow are assumed to have been idle.
  virtual Losses losses(bool succeeded) const = 0;
};

// The address for an empty connection (a knock) to this listener. IPv4 is preferred, because the library can
// hide only IPv4 and Unix knocks from the program.
Address knock_target(const Offer& offer);

}  // namespace kume::preloader
