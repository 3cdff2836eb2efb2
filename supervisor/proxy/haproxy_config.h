#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>

#include "proxy/sites.h"

// HAProxy's configuration. It names no worker: those are added while it runs. Of the user's text it holds
// only host names, which are validated, and service names, which are escaped. Its paths are relative to the
// proxy's directory.
namespace kume::proxy {

struct Settings {
  uid_t uid = 0;  // whom HAProxy becomes once it has read its files
  gid_t gid = 0;
  int threads = 1;
  int max_connections = 0;
};

// The sites' sockets are descriptors 3 and up. The next one is for its log, since HAProxy closes its standard
// output when it is told to be quiet.
std::string haproxy_config(std::span<const Site> sites, const Settings& settings);

// With this argument HAProxy says why it fails to start, but also reports each change to a server.
inline constexpr char kTalkative[] = "-db";

// The script that the configuration loads.
inline constexpr std::string_view kScriptFile = "wait.lua";
extern const std::string_view kScript;

// The map that it loads, from microseconds to the buckets of common/latency.h.
inline constexpr std::string_view kLatencyMapFile = "latency.map";
std::string latency_map();

// The socket on which the instance with this pid takes commands.
std::string admin_socket(pid_t pid);

}  // namespace kume::proxy
