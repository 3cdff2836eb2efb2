#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "config/spec.h"
#include "os/named_fds.h"

// The keeper holds named records, each some text and some descriptors. These are the ones that it reads
// itself; the rest it only hands on.
namespace kume::keeper {

// Of the messages and of every record. A supervisor migrates earlier versions, and refuses later ones.
inline constexpr int kFormatVersion = 2;

struct Record {
  std::string value;
  os::NamedFds fds;
};
using Records = std::map<std::string, Record>;

inline constexpr const char* kFormatKey = "format";       // kFormatVersion
inline constexpr const char* kEventsKey = "events";       // fds: the event pipe's "read" and "write", "spool"
inline constexpr const char* kPidTableKey = "pid_table";  // fd: "file"
inline constexpr std::string_view kLogsPrefix = "logs/";  // + service: config::Logs
inline constexpr std::string_view kProcessPrefix = "process/";  // + id: Process; fds: "out" and "err"
// + id: kSaidReady or nothing. Its fds are the worker's notification sockets, and kChannel.
inline constexpr std::string_view kNotifyPrefix = "notify/";
inline constexpr const char* kSaidReady = "ready";
inline constexpr const char* kChannel = "channel";  // Node's IPC

// A worker or a hook.
struct Process {
  uint32_t id = 0;
  std::string service;
  int slot = 0;
  int generation = 0;
  pid_t pid = 0;  // until it is known here, the pid table has it
  uid_t uid = 0;
  uint64_t tag = 0;
  std::optional<int> peer;
  bool signalled = false;
  std::optional<uint16_t> port;  // its own, behind the proxy
};

inline std::string process_key(uint32_t id) { return std::string(kProcessPrefix) + std::to_string(id); }
inline std::string notify_key(uint32_t id) { return std::string(kNotifyPrefix) + std::to_string(id); }

struct Dropped {
  uint64_t file = 0;
  uint64_t console = 0;
};
using DroppedLines = std::map<std::string, Dropped>;

// For Process, config::Logs, DroppedLines and a list of lines.
template <class T>
std::string encode(const T& value);
template <class T>
Result<T> decode(std::string_view text);

}  // namespace kume::keeper
