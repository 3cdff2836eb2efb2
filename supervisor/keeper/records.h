#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "common/result.h"
#include "config/spec.h"

// The keeper holds named records, each some text and some descriptors. These are the ones that it reads
// itself; the rest it only hands on.
namespace kume::keeper {

// Of the messages and of every record. A supervisor takes over from no other version.
inline constexpr int kFormatVersion = 1;

struct Record {
  std::string value;
  std::vector<Fd> fds;
};
using Records = std::map<std::string, Record>;

inline constexpr const char* kFormatKey = "format";       // kFormatVersion
inline constexpr const char* kSpoolKey = "spool";         // the logs' spool
inline constexpr const char* kEventsKey = "events";       // the event pipe's read end, then its write end
inline constexpr std::string_view kLogsPrefix = "logs/";  // + service: config::Logs
inline constexpr std::string_view kProcessPrefix = "process/";  // + id: Process

// A worker or a hook. Its record's fds are stdout and stderr, then a worker's notify socket, lease,
// Node channel, private listeners and second notify socket, where it has them.
struct Process {
  uint32_t id = 0;
  std::string service;
  int slot = 0;
  int generation = 0;
  pid_t pid = 0;  // until it is known here, the pid_table has it
  uid_t uid = 0;
  uint64_t tag = 0;
  std::optional<int> peer;
  bool has_lease = false;
  bool has_channel = false;
  bool has_second_notify = false;
  bool said_ready = false;
  bool signalled = false;
};

inline std::string process_key(uint32_t id) { return std::string(kProcessPrefix) + std::to_string(id); }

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
