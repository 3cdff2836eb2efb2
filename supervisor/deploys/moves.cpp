#include "deploys/moves.h"

#include <ranges>

#include "common/file.h"
#include "deploys/lineage.h"
#include "deploys/link.h"

namespace kume::deploys {

Result<> start_move(const std::string& state_dir, const Entry& started) {
  Result<> written = append_history(state_dir, {started});
  if (!written && started.command != "rollback") return written;
  return point_link(started.link, started.dir);
}

Result<std::string> end_move(const std::string& state_dir, Entry ended) {
  const bool passed = ended.outcome == Verdict::passed;
  const History history = KUME_TRY(read_history(state_dir));
  bool has_started = false;
  for (const Entry& earlier : std::views::reverse(history)) {
    if (earlier.id != ended.id) continue;
    if (earlier.outcome != Verdict::started && (earlier.outcome == Verdict::passed) == passed)
      return std::string();
    has_started = true;
    ended.from = earlier.from;
    ended.identity = earlier.identity;
    break;
  }
  // A link that somebody else has repointed since is left alone.
  const bool goes_back =
      !passed && has_started && ended.from != ended.dir && real_path(ended.link) == ended.dir;
  if (goes_back) KUME_TRY(point_link(ended.link, ended.from));
  KUME_TRY(append_history(state_dir, {ended}));
  if (!goes_back) return std::string();
  if (ended.from.empty()) return ended.link + " was removed again";
  return fmt::format("{} leads to {} again", ended.link, short_name(ended.link, ended.from));
}

Result<> end_unfinished_moves(const std::string& state_dir,
                              const std::function<Verdict(const Entry&)>& judge) {
  const History history = KUME_TRY(read_history(state_dir));
  for (auto& [link, lineage] : lineages(history)) {
    if (!lineage.unfinished) continue;
    Entry& entry = *lineage.unfinished;
    entry.outcome = judge(entry);
    if (entry.outcome == Verdict::started) continue;
    entry.time = WallClock::now();
    if (entry.outcome == Verdict::interrupted) entry.reason = "the supervisor ended before it was done";
    if (entry.outcome == Verdict::passed) KUME_TRY(point_link(link, entry.dir));
    KUME_TRY(end_move(state_dir, entry));
  }
  return {};
}

Result<std::vector<std::string>> repair_links(const std::string& state_dir,
                                              const std::function<bool(const std::string&)>& is_used) {
  std::vector<std::string> notes;
  KUME_TRY(end_unfinished_moves(state_dir, [&](const Entry& entry) {
    if (!is_used(entry.link)) return Verdict::started;
    if (entry.command == "rollback") return Verdict::passed;
    notes.push_back(fmt::format("the deploy of {} was cut off, so the release before it runs", entry.dir));
    return Verdict::interrupted;
  }));
  const History history = KUME_TRY(read_history(state_dir));
  for (const auto& [link, lineage] : lineages(history)) {
    if (lineage.refused.empty() || !is_used(link)) continue;
    const auto refused = lineage.refused.find(real_path(link));
    const std::string good = refused != lineage.refused.end() ? lineage.latest_but(refused->first) : "";
    if (good.empty()) continue;
    KUME_TRY(point_link(link, good));
    notes.push_back(fmt::format(
        "{} led to {}, which was refused ({}), so it now leads to {}; `deploy` tries a release again", link,
        short_name(link, refused->first), refused->second, short_name(link, good)));
  }
  return notes;
}

}  // namespace kume::deploys
