#include "core/plan.h"

namespace kume::core {

void Plan::cut_short(const std::string& why) {
  const size_t kept = begun_ ? 1 : 0;
  if (steps_.size() <= kept) return;
  steps_.resize(kept);
  steps_.push_back({.check = [why](Cluster&) -> Progress { return Failure{why}; }});
}

bool Plan::advance(Cluster& cluster) {
  bool moved = false;
  while (!steps_.empty()) {
    Step& step = steps_.front();
    if (!std::exchange(begun_, true)) {
      undo_.insert(undo_.begin(), step.undo.begin(), step.undo.end());
      if (step.begin) step.begin(cluster);
      if (step.check) return true;
    }
    Progress progress = step.check ? step.check(cluster) : Done{};
    if (std::holds_alternative<Pending>(progress)) break;
    steps_.pop_front();
    begun_ = false;
    moved = true;
    if (auto* failed = std::get_if<Failure>(&progress)) {
      if (failure_) {
        failure_->message += "\nwhile undoing the change: " + failed->message;
      } else {
        failure_ = std::move(*failed);
        steps_ = std::exchange(undo_, {});
      }
    }
  }
  return moved;
}

}  // namespace kume::core
