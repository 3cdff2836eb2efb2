#include "server/access.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "api/monitor.h"
#include "common/file.h"
#include "config/text.h"
#include "os/sandbox.h"
#include "os/unix_socket.h"

namespace kume::server {
namespace {

constexpr size_t kShortestToken = 12;

// Compares in constant time.
bool same_secret(std::string_view given, std::string_view secret) {
  if (secret.empty()) return false;
  volatile bool differs = given.size() != secret.size();
  for (size_t i = 0; i < given.size(); ++i) differs = differs | (given[i] != secret[i % secret.size()]);
  return !differs;
}

Result<std::string> read_token(const std::string& path) {
  std::string token = KUME_TRY(read_file(path, 4096));
  if (token.starts_with("\xEF\xBB\xBF")) token.erase(0, 3);
  token = std::string(config::trim(token));
  if (token.size() < kShortestToken ||
      !std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    return error(
        "{} must hold one token of at least {} ASCII characters, with no space; delete it to get one made",
        path, kShortestToken);
  }
  return token;
}

std::string new_secret() { return random_hex() + random_hex(); }

// A file that another user owns, or may read, is ignored.
std::optional<std::string> stored_token(const std::string& path) {
  struct stat file{};
  const bool ours_alone =
      ::lstat(path.c_str(), &file) == 0 && file.st_uid == ::geteuid() && (file.st_mode & 077) == 0;
  const Result<std::string> token = ours_alone ? read_token(path) : Error{};
  return token ? std::optional(*token) : std::nullopt;
}

}  // namespace

bool has_token(const net::Exchange& request, const std::string& token) {
  const std::string given = request.header("Authorization").value_or("");
  return ::strncasecmp(given.c_str(), "Bearer ", 7) == 0 && same_secret(given.substr(7), token);
}

bool has_monitor_key(const net::Exchange& request, const std::string& key) {
  return same_secret(request.header(api::kKeyHeader).value_or(""), key);
}

Result<std::optional<std::string>> configured_token(const config::Status& status) {
  Result<std::string> found = read_token(status.token_file);
  if (found) return std::optional(*std::move(found));
  if (found.error().code == ENOENT) return std::optional<std::string>();
  return error("status.token_file: {}", found.error().message);
}

std::string stored_secret(const std::string& path) {
  if (auto found = stored_token(path)) return *std::move(found);
  std::string made = new_secret();
  std::ignore = replace_file(path, made + "\n", 0600);
  return made;
}

Result<std::string> load_token(const config::Config& config) {
  if (config.status.token_file.empty()) return stored_secret(config.state_dir + "/.token");
  if (auto found = KUME_TRY(configured_token(config.status))) return *std::move(found);
  std::string made = new_secret();
  const Result<> saved = replace_file(config.status.token_file, made + "\n", 0600);
  if (!saved) return error("status.token_file: {}", saved.error().message);
  return made;
}

std::string random_hex() {
  uint64_t bits[2];
  if (::getentropy(bits, sizeof bits) != 0)
    throw std::system_error(errno, std::generic_category(), "getentropy");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

bool peer_may_command(int socket, uid_t owner, std::optional<gid_t> group) {
  if (os::is_sandboxed_peer(socket)) return false;
  const ucred peer = os::peer_credentials(socket);
  if (peer.uid == 0 || peer.uid == owner || peer.gid == group) return true;
  socklen_t size = 0;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0 &&
         std::find(groups.begin(), groups.end(), group) != groups.end();
}

}  // namespace kume::server
