#include "server/access.h"

#include <arpa/inet.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "common/file.h"
#include "config/text.h"
#include "os/unix_socket.h"

namespace kume::server {
namespace {

constexpr size_t kShortestToken = 12;

// Compares in constant time.
bool same_secret(std::string_view given, std::string_view secret) {
  volatile bool differs = given.size() != secret.size();
  for (size_t i = 0; i < given.size(); ++i) differs = differs | (given[i] != secret[i % secret.size()]);
  return !differs;
}

bool has_token(const net::Exchange& request, const std::string& token) {
  const std::string given = request.header("Authorization").value_or("");
  return ::strncasecmp(given.c_str(), "Bearer ", 7) == 0 && same_secret(given.substr(7), token);
}

// Guards against DNS rebinding: another site can point its own name at loopback, but not an address or
// `localhost`.
bool is_fixed_host(std::string host) {
  in6_addr ignored{};
  if (host.starts_with('['))
    return ::inet_pton(AF_INET6, host.substr(1, host.find(']') - 1).c_str(), &ignored);
  host.resize(std::min(host.find(':'), host.size()));
  return ::strcasecmp(host.c_str(), "localhost") == 0 || ::inet_pton(AF_INET, host.c_str(), &ignored) == 1;
}

bool comes_from_another_site(const net::Exchange& request) {
  if (const auto site = request.header("Sec-Fetch-Site")) {
    const bool link_to_page =
        request.method == "GET" && request.path == "/" && request.header("Sec-Fetch-Dest") == "document";
    return site != "same-origin" && site != "none" && !link_to_page;
  }
  const auto origin = request.header("Origin");
  return origin && !origin->ends_with("://" + request.header("Host").value_or(""));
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

// A file that another user owns, or may read, is ignored.
std::optional<std::string> stored_token(const std::string& path) {
  struct stat file{};
  const bool ours_alone =
      ::lstat(path.c_str(), &file) == 0 && file.st_uid == ::geteuid() && (file.st_mode & 077) == 0;
  const Result<std::string> token = ours_alone ? read_token(path) : Error{};
  return token ? std::optional(*token) : std::nullopt;
}

}  // namespace

std::optional<Refusal> StatusAccess::check(const net::Exchange& request, AccessLevel needed) const {
  if (local && !is_fixed_host(request.header("Host").value_or("localhost"))) {
    return Refusal{403, "ask for this server as localhost or by its address, not by another name"};
  }
  if (comes_from_another_site(request)) return Refusal{403, "another site's page may not use this server"};
  const bool open = needed == AccessLevel::anyone || (needed == AccessLevel::viewer && local);
  if (open || has_token(request, token)) return std::nullopt;
  return Refusal{401, "this needs the token, as \"Authorization: Bearer TOKEN\"; see `supervisor dashboard`"};
}

Result<std::optional<std::string>> configured_token(const config::Status& status) {
  Result<std::string> found = read_token(status.token_file);
  if (found) return std::optional(*std::move(found));
  if (found.error().code == ENOENT) return std::optional<std::string>();
  return error("status.token_file: {}", found.error().message);
}

Result<std::string> load_token(const config::Config& config) {
  const bool ours = config.status.token_file.empty();
  const std::string path = ours ? config.state_dir + "/.token" : config.status.token_file;
  const std::optional<std::string> found =
      ours ? stored_token(path) : KUME_TRY(configured_token(config.status));
  if (found) return *found;
  std::string made = random_hex() + random_hex();
  const Result<> saved = replace_file(path, made + "\n", 0600);
  if (!saved && !ours) return error("status.token_file: {}", saved.error().message);
  return made;
}

std::string random_hex() {
  uint64_t bits[2];
  if (::getentropy(bits, sizeof bits) != 0)
    throw std::system_error(errno, std::generic_category(), "getentropy");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

bool peer_may_command(int socket, uid_t owner, std::optional<gid_t> group) {
  const ucred peer = os::peer_credentials(socket);
  if (peer.uid == 0 || peer.uid == owner || peer.gid == group) return true;
  socklen_t size = 0;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0 &&
         std::find(groups.begin(), groups.end(), group) != groups.end();
}

}  // namespace kume::server
