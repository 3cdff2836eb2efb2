#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "common/result.h"
#include "config/spec.h"

// The supervisor's side of the preloaded library.
namespace kume::lending {

// The library's path, free of spaces and readable by every user: the installed file, or a copy of it.
Result<std::string> library_path(const std::string& bin_dir, const std::string& site_dir);

// A listener that a worker may borrow. The worker also inherits them, in this order, from fd 3.
struct Offer {
  int fd = -1;
  Address address;
  bool http = false;
};

// What one worker and all its descendants share with the supervisor. The worker is not trusted. No call
// blocks, and all that a later supervisor needs is behind `fd()`.
class Lease {
 public:
  static Result<std::unique_ptr<Lease>> create(std::span<const Offer> offers);
  static Result<std::unique_ptr<Lease>> adopt(Fd fd);
  virtual ~Lease() = default;

  virtual int fd() const = 0;
  // Adds LD_PRELOAD and whatever else the library needs.
  virtual void prepare(config::Environment& environment, const std::string& library) const = 0;
  // Handles a datagram from the worker's NOTIFY_SOCKET that starts with "KUME_", with the fds it carried.
  // The datagram may be dropped instead, as it is while no supervisor runs.
  virtual void answer(std::string_view message, std::span<const Fd> attached,
                      std::span<const Offer> offers) = 0;

  // Whether the worker has waited on a listener for connections. A "KUME_" datagram follows the change.
  virtual bool waiting() const = 0;
  // Whether the library is at work in the worker, whose processes these are, so that `waiting` can be
  // expected to turn true.
  virtual bool loaded(std::span<const pid_t> processes) const = 0;
  // Why a worker that is not `waiting` may have failed to take the socket, and the way out; or empty.
  // `processes` is empty if the worker has ended; `program` is the path that was executed.
  virtual std::string diagnose(std::span<const pid_t> processes, const std::string& program,
                               std::span<const std::string> last_lines) const = 0;

  // The worker accepts no more from now on.
  virtual void retire() = 0;
  struct Drain {
    bool done = false;  // it can be signalled now with no request lost
    int open = 0;       // connections that a signal would close
    int busy = 0;       // those of them that await or are receiving an answer, or are upgraded
  };
  // Asked every few milliseconds after `retire`.
  virtual Drain drain() = 0;
};

}  // namespace kume::lending
