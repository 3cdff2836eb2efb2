#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/result.h"
#include "config/spec.h"
#include "net/exchange.h"

// Who may ask for what.
namespace kume::server {

// What a route demands of a client of `status.listen`.
enum class AccessLevel {
  anyone,
  viewer,   // anyone on loopback; elsewhere the token
  trusted,  // the token
};

struct Refusal {
  int status = 0;
  std::string why;
};

inline const Refusal kNeedsToken{
    401, "this needs the token, as \"Authorization: Bearer TOKEN\"; see `supervisor dashboard`"};

bool has_token(const net::Exchange& request, const std::string& token);
bool has_monitor_key(const net::Exchange& request, const std::string& key);

// The secret in a file that is ours alone; otherwise a new one, which is put there if possible.
std::string stored_secret(const std::string& path);

// What `status.token_file` holds; nothing if there is no such file yet.
Result<std::optional<std::string>> configured_token(const config::Status& status);

// The token in `status.token_file`, or else the one kept under `state_dir`. A missing file is made. Where
// the state directory cannot be written, a new token lasts until the next reload.
Result<std::string> load_token(const config::Config& config);

// 128 random bits, in hexadecimal.
std::string random_hex();

// Whether the process at the other end of a Unix socket is root, the owner or in the group.
bool peer_may_command(int socket, uid_t owner, std::optional<gid_t> group);

}  // namespace kume::server
