#pragma once

#include <functional>
#include <string>

#include "api/status.h"
#include "logs/record.h"
#include "net/exchange.h"
#include "net/http_client.h"

namespace kume::monitor {

// Asks the supervisor. Each call makes its own connection, so any thread may make one, and waits a few
// seconds for a supervisor that is upgrading.
class Link {
 public:
  Link(const std::string& runtime_dir, const std::string& key, int supervisor_pidfd);

  bool has_ended() const;
  // As /durum has it for clients without the token.
  Result<api::Status> status() const;
  // The recent events and, with `follow`, the later ones until the connection ends.
  void read_events(bool follow, const std::function<void(logs::Record)>& handler) const;
  // See net::forward. The client's token goes along if it has been accepted.
  Result<> forward(net::Exchange& exchange) const;

 private:
  Result<> connect(net::HttpClient& client, int timeout_seconds) const;
  Result<> get(net::HttpClient& client, const std::string& target, int timeout_seconds) const;

  Address socket_;
  std::string key_header_;
  int pidfd_;
};

}  // namespace kume::monitor
