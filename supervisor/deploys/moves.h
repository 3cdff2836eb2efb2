#pragma once

#include <functional>

#include "deploys/history.h"

// Keeping a link and the history in step, whenever the supervisor or the machine may die. The history is
// written first, so a link never leads to an untried release without a `started` entry that says where it led
// before.
namespace kume::deploys {

// Writes the `started` entry, and repoints the link. A rollback goes on even if the history cannot be
// written.
Result<> start_move(const std::string& state_dir, const Entry& started);

// Writes the outcome, and puts the link back unless that is `passed`. Doing it twice does no harm. It gives a
// sentence on where the link leads now, if it was put back.
Result<std::string> end_move(const std::string& state_dir, Entry ended);

// After the supervisor's death: ends each move that nothing is working on. `judge` gives `passed` or
// `interrupted` for its entry, or `started` to leave it.
Result<> end_unfinished_moves(const std::string& state_dir,
                              const std::function<Verdict(const Entry&)>& judge);

// Before anything starts: each link that `is_used`, and that leads to a release which was refused or whose
// deploy was cut off, is pointed at the last one that passed. It gives a sentence for each.
Result<std::vector<std::string>> repair_links(const std::string& state_dir,
                                              const std::function<bool(const std::string& link)>& is_used);

}  // namespace kume::deploys
