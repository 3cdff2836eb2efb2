#include <sys/resource.h>

#include <algorithm>

#include "config/keys.h"
#include "config/text.h"
#include "config/types.h"
#include "config/units.h"

namespace kume::config {
namespace {

enum class Quantity { count, bytes, seconds };

struct Resource {
  const char* name;
  int number;
  Quantity unit;
  const char* meaning;
};

// RLIMIT_LOCKS is not offered: it carries the tag that marks a worker's descendants.
constexpr Resource kResources[] = {
    {"nofile", RLIMIT_NOFILE, Quantity::count, "Open files."},
    {"nproc", RLIMIT_NPROC, Quantity::count, "Processes and threads of the user."},
    {"core", RLIMIT_CORE, Quantity::bytes, "A core dump."},
    {"as", RLIMIT_AS, Quantity::bytes, "Address space."},
    {"data", RLIMIT_DATA, Quantity::bytes, "Heap and other private memory."},
    {"stack", RLIMIT_STACK, Quantity::bytes, "The main thread's stack."},
    {"memlock", RLIMIT_MEMLOCK, Quantity::bytes, "Locked memory."},
    {"fsize", RLIMIT_FSIZE, Quantity::bytes, "A file that it writes."},
    {"cpu", RLIMIT_CPU, Quantity::seconds, "CPU time."},
    {"msgqueue", RLIMIT_MSGQUEUE, Quantity::bytes, "POSIX message queues."},
    {"sigpending", RLIMIT_SIGPENDING, Quantity::count, "Queued signals."},
    {"nice", RLIMIT_NICE, Quantity::count, "20 minus the lowest nice value that it may take."},
    {"rtprio", RLIMIT_RTPRIO, Quantity::count, "Real-time priority."},
    {"rttime", RLIMIT_RTTIME, Quantity::count, "Microseconds of real-time CPU without blocking."},
};

Result<uint64_t> parse_amount(std::string_view text, Quantity unit) {
  const std::string word = lower(trim(text));
  if (word == "unlimited" || word == "infinity" || word == "-1") return uint64_t{RLIM_INFINITY};
  if (const auto number = to_integer(word); number >= 0) return static_cast<uint64_t>(*number);
  if (unit == Quantity::bytes) return parse_size(text);
  if (unit == Quantity::count) return error("expected a whole number or unlimited, not {}", quote(text));
  const Duration time = KUME_TRY(parse_duration(text));
  return static_cast<uint64_t>(std::chrono::ceil<std::chrono::seconds>(time).count());
}

// `N`, `SOFT:HARD` or `{soft, hard}`, as text in the second form.
Result<std::string> read_pair(const Node& node, const Reader& reader) {
  if (node.kind != Node::Kind::map) return reader.word(node);
  const Node* soft = node.find("soft");
  const Node* hard = node.find("hard");
  if (!soft || !hard || node.entries.size() != 2)
    return error("expected the keys soft and hard, and no other");
  const std::string first = KUME_TRY(reader.word(*soft));
  return first + ":" + KUME_TRY(reader.word(*hard));
}

Type<std::vector<Limit>> limit(const Resource& resource) {
  constexpr const char* kTitles[] = {"number", "size", "duration"};
  return {{kTitles[static_cast<int>(resource.unit)], R"({"type":["integer","string","object"]})"},
          [&resource](const Node& node, Reader& reader, std::vector<Limit>& limits) -> Result<> {
            const std::string pair = KUME_TRY(read_pair(node, reader));
            const size_t colon = pair.find(':');
            const uint64_t soft = KUME_TRY(parse_amount(pair.substr(0, colon), resource.unit));
            const uint64_t hard = KUME_TRY(parse_amount(pair.substr(colon + 1), resource.unit));
            if (soft > hard) return error("the soft limit is above the hard one; write SOFT:HARD");
            limits.push_back({resource.number, soft, hard});
            return {};
          }};
}

}  // namespace

std::string_view limit_name(int resource) {
  const auto* found = std::ranges::find(kResources, resource, &Resource::number);
  return found != std::end(kResources) ? found->name : "unknown";
}

Type<std::vector<Limit>> limits_type() {
  static const Table<std::vector<Limit>> table("limits", "Limit keys", [] {
    std::vector<Key<std::vector<Limit>>> keys;
    for (const Resource& resource : kResources) {
      keys.emplace_back(resource.name, limit(resource), kNone, resource.meaning);
    }
    return keys;
  }());
  return table.type();
}

}  // namespace kume::config
