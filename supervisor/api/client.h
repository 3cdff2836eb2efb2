#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "api/command.h"
#include "api/status.h"
#include "common/fd.h"
#include "common/result.h"
#include "os/runtime_dir.h"

namespace kume::api {

struct ClientError {
  enum class Kind {
    failed,
    no_supervisor,
    bad_request,  // what was asked for is wrong
    cut,          // the answer began, but did not end
  };

  explicit ClientError(Error cause, Kind of_kind = Kind::failed)
      : message(std::move(cause.message)), kind(of_kind) {}

  std::string message;
  Kind kind;
};

template <class T = std::monostate>
using ClientResult = Result<T, ClientError>;

inline ClientError bad_request(Error cause) {
  return ClientError(std::move(cause), ClientError::Kind::bad_request);
}

// Talks to a supervisor through its control socket. Each call makes its own connection, so any thread may
// make one, and waits a few seconds for a supervisor that is starting or upgrading.
class Client {
 public:
  using LineHandler = std::function<void(std::string_view line)>;

  // For the configuration at this absolute path.
  static ClientResult<Client> find(const std::string& config);
  explicit Client(os::RuntimeDir runtime_dir) : runtime_dir_(std::move(runtime_dir)) {}
  const os::RuntimeDir& runtime_dir() const { return runtime_dir_; }

  // The body of the answer to a GET, such as that of "/durum".
  ClientResult<std::string> get(const std::string& target) const;
  // The same, parsed, for a target that gives a status.
  ClientResult<Status> status(const std::string& target) const;
  // The body a line at a time, for as long as the supervisor sends any.
  ClientResult<> stream(const std::string& target, const LineHandler& handler) const;
  // Waits for the outcome, however long that takes.
  ClientResult<Outcome> send(const Command& command, const LineHandler& progress = {}) const;
  // The same, for any route that answers with an outcome.
  ClientResult<Outcome> post(const std::string& target, const std::string& body,
                             const LineHandler& progress = {}) const;
  // A pidfd of the supervisor; an empty one if it lives in a PID namespace that we cannot see.
  ClientResult<Fd> process() const;

 private:
  os::RuntimeDir runtime_dir_;
};

// `text` as the value of a query parameter.
std::string query_value(const std::string& text);

}  // namespace kume::api
