#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "config/spec.h"

// What the supervisor and its monitor agree on. The monitor is started as `kume-monitor RUNTIME_DIR
// STATE_DIR`, with its settings as JSON on stdin. They never change: for new ones, it is replaced. Each line
// that it writes to stderr becomes an event.
namespace kume::api {

inline constexpr const char* kMonitorProgram = "kume-monitor";

// The descriptors that it is started with.
inline constexpr int kSupervisorPidfd = 3;
inline constexpr int kMonitorListener = 4;  // at kMonitorSocket
inline constexpr int kStatusListener = 5;   // at `status.listen`, if that is set

// Files in the runtime directory.
inline constexpr const char* kMonitorSocket = "/@monitor.sock";  // where the supervisor asks the monitor
inline constexpr const char* kLinkSocket = "/@link.sock";        // where the monitor asks the supervisor
inline constexpr const char* kMonitorLock = "/@monitor.lock";    // locked by the monitor that is in charge
inline constexpr const char* kMonitorKeyFile = "/@monitor.key";

// Every request at kLinkSocket carries the key in this header. The key opens the routes that only look, and
// kFeedPath. The others need the client's token as well.
inline constexpr const char* kKeyHeader = "X-Monitor-Key";
// The recent events, and with `?follow=1` the later ones too. Each has two lines: the event, and then the
// same for clients without the token.
inline constexpr const char* kFeedPath = "/api/feed";

// Tells a monitor that another takes over. After SIGTERM, none will.
inline constexpr int kReplacedSignal = SIGUSR1;

struct NotifyTarget : config::Notify {
  bool operator==(const NotifyTarget&) const = default;

  static void fields(auto& self, auto& visit) {
    visit("on", self.on);
    visit("url", self.url);
    visit("to", self.to);
    visit("from", self.from);
    visit("recover_after_s", self.recover_after);
  }
};

struct MonitorSettings {
  std::string key;
  std::optional<unsigned> uid;  // to change to, under a supervisor that is root
  unsigned gid = 0;
  bool local = true;     // `status.listen` is on loopback or a Unix socket
  std::string token;     // empty without `status.listen`
  std::string tls_cert;  // these two are PEM text, or empty
  std::string tls_key;
  std::vector<NotifyTarget> notify;
  bool operator==(const MonitorSettings&) const = default;

  static void fields(auto& self, auto& visit) {
    visit("key", self.key);
    visit("uid", self.uid);
    visit("gid", self.gid);
    visit("local", self.local);
    visit("token", self.token);
    visit("tls_cert", self.tls_cert);
    visit("tls_key", self.tls_key);
    visit("notify", self.notify);
  }
};

}  // namespace kume::api
