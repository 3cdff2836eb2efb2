#include "drill/report.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <map>

#include "config/units.h"
#include "logs/text.h"

namespace kume::drill {
namespace {

constexpr char kRow[] = "{:<16}{:>8}{:>6}{:>15}{:>11}  {}\n";

struct Name {
  std::string_view key;
  std::string_view title;
};

Name name_of(Step step) {
  switch (step) {
    case Step::kill_one:
      return {"kill_one", "kill one worker"};
    case Step::kill_all:
      return {"kill_all", "kill all"};
    default:
      return {"restart", "rolling restart"};
  }
}

int64_t whole_milliseconds(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

std::string rounded(Duration duration) {
  return config::duration_text(std::chrono::milliseconds(whole_milliseconds(duration)));
}

std::map<std::string, int> causes(const Tally& tally) {
  std::map<std::string, int> counts;
  for (const Attempt& lost : tally.lost) ++counts[lost.detail];
  return counts;
}

}  // namespace

std::string table_head() {
  return fmt::format(kRow, "STEP", "SENT", "LOST", "WORST LATENCY", "RECOVERY", "PROMISE");
}

std::string table_row(const Finding& finding) {
  return fmt::format(kRow, name_of(finding.step).title, finding.tally.sent, finding.tally.lost.size(),
                     rounded(finding.tally.worst_latency),
                     finding.recovery ? rounded(*finding.recovery) : "-",
                     finding.broken.empty() ? "kept" : "BROKEN");
}

bool all_kept(std::span<const Finding> findings) {
  return std::ranges::all_of(findings, [](const Finding& finding) { return finding.broken.empty(); });
}

std::string verdict(std::span<const Finding> findings) {
  if (all_kept(findings)) {
    return "Every promise was kept: a kill lost at most what its victims had accepted, and the restart "
           "nothing.\n";
  }
  std::string text;
  for (const Finding& finding : findings) {
    if (finding.broken.empty()) continue;
    for (const std::string& promise : finding.broken) {
      text += fmt::format("{}: {}\n", name_of(finding.step).title, logs::terminal_safe(promise));
    }
    for (const auto& [cause, count] : causes(finding.tally)) text += fmt::format("{:>8}  {}\n", count, cause);
  }
  return text;
}

std::string json_report(const Drill& drill, std::span<const Finding> findings) {
  namespace json = boost::json;
  json::array steps;
  for (const Finding& finding : findings) {
    json::array broken;
    for (const std::string& promise : finding.broken) broken.emplace_back(logs::terminal_safe(promise));
    steps.emplace_back(
        json::object{{"step", name_of(finding.step).key},
                     {"sent", finding.tally.sent},
                     {"lost", finding.tally.lost.size()},
                     {"causes", json::value_from(causes(finding.tally))},
                     {"worst_latency_ms", whole_milliseconds(finding.tally.worst_latency)},
                     {"recovery_ms",
                      finding.recovery ? json::value(whole_milliseconds(*finding.recovery)) : json::value()},
                     {"kept", finding.broken.empty()},
                     {"broken", broken}});
  }
  return json::serialize(json::object{{"service", drill.service},
                                      {"address", logs::valid_utf8(drill.target.address.text())},
                                      {"path", drill.target.path},
                                      {"clients", kClients},
                                      {"keep_alive", drill.keep_alive},
                                      {"kept", all_kept(findings)},
                                      {"steps", steps}}) +
         "\n";
}

}  // namespace kume::drill
