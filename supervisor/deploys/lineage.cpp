#include "deploys/lineage.h"

#include <ranges>

#include "common/file.h"
#include "deploys/link.h"

namespace kume::deploys {
namespace {

void pass(Lineage& lineage, const std::string& dir) {
  if (dir.empty()) return;
  std::erase(lineage.passed, dir);
  lineage.passed.push_back(dir);
  lineage.refused.erase(dir);
}

void refuse(Lineage& lineage, const std::string& dir, const std::string& reason) {
  std::erase(lineage.passed, dir);
  lineage.refused[dir] = reason;
}

void replay(Lineage& lineage, const Entry& entry) {
  if (entry.outcome == Verdict::started) lineage.unfinished = entry;
  if (entry.outcome != Verdict::started && lineage.unfinished && lineage.unfinished->id == entry.id)
    lineage.unfinished.reset();
  const bool moved = entry.from != entry.dir;
  // A release that has been running counts as passed, though it may have been started before there was a
  // history.
  if (!lineage.refused.contains(entry.from)) pass(lineage, entry.from);
  if (entry.outcome == Verdict::passed) {
    if (entry.command == "rollback" && moved) refuse(lineage, entry.from, entry.user + " rolled it back");
    pass(lineage, entry.dir);
  } else if (moved && (entry.outcome == Verdict::refused || entry.outcome == Verdict::rolled_back)) {
    refuse(lineage, entry.dir, entry.reason);
  }
}

}  // namespace

std::string Lineage::latest_but(const std::string& dir) const {
  for (const std::string& each : std::views::reverse(passed)) {
    if (each != dir && real_path(each + "/") == each) return each;
  }
  return "";
}

std::map<std::string, Lineage> lineages(const History& history) {
  std::map<std::string, Lineage> all;
  for (const Entry& entry : history) {
    if (entry.is_move()) replay(all[entry.link], entry);
  }
  return all;
}

}  // namespace kume::deploys
