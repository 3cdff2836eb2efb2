#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/event_loop.h"
#include "config/spec.h"

// `http` and `tcp` probes.
namespace kume::probes {

struct Request {
  config::Probe probe;             // its templates expanded
  uint64_t tag = 0;                // of the worker in question (see os/process_tree.h)
  int pid = 0;                     // its main process
  std::vector<Address> listeners;  // the service's own, which other workers may accept on too
  bool alone = false;              // no other worker holds those listeners
  // For a worker that is still gated (see preload/gate.h): the address at which it accepts in place of each
  // of `listeners`.
  std::vector<std::optional<SocketAddress>> private_listeners;
  bool knock = false;  // a `tcp` probe that the preloaded library hides from the program
};

struct Verdict {
  enum class Kind {
    passed,
    failed,
    unknown,  // only other workers answered, which says nothing about this one
  };
  Kind kind = Kind::unknown;
  std::string reason;    // of a failure, or of `unknown`; it holds none of the target or headers
  uint16_t hung_at = 0;  // a port other than the service's own, on which no answer came in time
  int status = 0;        // of an HTTP answer that failed it
};

// Runs probes without blocking the loop. Idle, it costs nothing.
class Prober {
 public:
  static std::unique_ptr<Prober> create(EventLoop& loop);
  virtual ~Prober() = default;  // does not wait for running probes; their callbacks never run

  // Calls `done` once, later, on the loop's thread. On a shared listener, reaching the worker and its answer
  // may each take the timeout.
  virtual void run(Request request, std::function<void(Verdict)> done) = 0;
};

}  // namespace kume::probes
