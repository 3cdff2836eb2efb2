#pragma once

#include <string>
#include <vector>

#include "common/clock.h"
#include "common/named_enum.h"
#include "common/result.h"

// The history of releases: a file of JSON lines in the state directory. Its calls may hang on a filesystem,
// and only one thread may write at a time.
namespace kume::deploys {

// `failed` and `interrupted` say nothing against the release; `refused` and `rolled_back` do.
KUME_NAMED_ENUM(Verdict, started, passed, refused, rolled_back, failed, interrupted)

struct Entry {
  WallTime time;
  std::string user;
  std::string command;
  std::vector<std::string> services;
  std::string link;  // empty for services that have none
  std::string dir;
  std::string commit;
  std::string from;  // the release that ran before
  Verdict outcome = Verdict::started;
  std::string reason;
  std::string id;        // ties a deploy's or rollback's end to its start
  std::string identity;  // of a deployed directory; see prune.h

  bool is_move() const { return !link.empty() && (dir != from || !id.empty()); }
};
using History = std::vector<Entry>;  // the oldest comes first

inline constexpr int kHistoryVersion = 1;
inline constexpr size_t kEntriesKept = 1000;
inline constexpr size_t kMovesKept = 200;  // for each link, however many other entries there are

// A line that a power cut has torn is skipped. A file of a later version is an error.
Result<History> read_history(const std::string& state_dir);
// The entries are on the disk when it returns.
Result<> append_history(const std::string& state_dir, const History& entries);

// The entries of the services that the globs choose. A `started` is left out once its outcome is known. A
// glob that matches neither an entry nor one of the present services' `names` is an error.
Result<History> select_history(History history, const std::vector<std::string>& globs,
                               std::vector<std::string> names);
std::string history_json(const History& history);
History parse_history(std::string_view lines);

}  // namespace kume::deploys
