#pragma once

#include <string>
#include <string_view>

// The names in HAProxy's configuration, which its statistics and commands use too.
namespace kume::proxy {

// A service has one backend for each protocol that it may be spoken to in: `web.http`, `web.h2`, `web.tcp`.
inline constexpr std::string_view kHttp = "http";
inline constexpr std::string_view kH2 = "h2";
inline constexpr std::string_view kTcp = "tcp";

// `web.gate` carries no traffic. Its one server is a switch: while that is disabled, requests wait.
// Its table counts the timed requests in each bucket of common/latency.h.
inline constexpr std::string_view kGate = "gate";
inline constexpr std::string_view kGateServer = "open";

// `web.clients` holds the table of a sticky service.
inline constexpr std::string_view kClients = "clients";

// The backup server of each backend. It leads back to the gate, for a request whose last worker died
// under it.
inline constexpr std::string_view kWaitingServer = "waiting";

// The ring buffer that gets a line for each 5xx of a worker.
inline constexpr std::string_view kErrorRing = "errors";

// The frontends that serve the configuration's listeners start with this.
inline constexpr std::string_view kPublicFrontend = "listener:";

// The service's name in the characters that HAProxy allows, with no dot. Different names stay different.
std::string escaped(std::string_view service);
std::string unescaped(std::string_view name);

}  // namespace kume::proxy
