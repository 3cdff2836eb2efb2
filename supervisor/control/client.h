#pragma once

#include <sys/types.h>

#include <cerrno>
#include <functional>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "common/result.h"
#include "control/backend.h"
#include "os/runtime_dir.h"

namespace kume::control {

// Values of `Error::code` in what a Client returns.
inline constexpr int kNoSupervisor = ESRCH;
inline constexpr int kBadRequest = EINVAL;  // the supervisor found fault with what was asked
inline constexpr int kCut = ECONNRESET;     // its answer began, but did not end

// Talks to a supervisor through its control socket. Each call makes its own connection, so any thread may
// make one, and waits a few seconds for a supervisor that is starting or upgrading.
class Client {
 public:
  using LineHandler = std::function<void(std::string_view line)>;

  // For the configuration at this absolute path.
  static Result<Client> find(const std::string& config);
  explicit Client(os::RuntimeDir runtime_dir) : runtime_dir_(std::move(runtime_dir)) {}
  const os::RuntimeDir& runtime_dir() const { return runtime_dir_; }

  // The body of the answer to a GET, such as that of "/durum".
  Result<std::string> get(const std::string& target) const;
  // The same a line at a time, for as long as the supervisor sends any.
  Result<> stream(const std::string& target, const LineHandler& handler) const;
  // Waits for the outcome, however long that takes.
  Result<Outcome> send(const Command& command, const LineHandler& progress = {}) const;
  // A pidfd of the supervisor; an empty one if it lives in a PID namespace that we cannot see.
  Result<Fd> process() const;

 private:
  os::RuntimeDir runtime_dir_;
};

// `text` as the value of a query parameter.
std::string query_value(const std::string& text);

}  // namespace kume::control
