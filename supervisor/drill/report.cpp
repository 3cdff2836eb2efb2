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
    case Step::restart:
      return {"restart", "rolling restart"};
  }
  return {};
}

int64_t whole_milliseconds(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

std::string rounded(Duration duration) {
  return config::duration_text(std::chrono::milliseconds(whole_milliseconds(duration)));
}

std::map<std::string, int> causes(const RequestTotals& totals) {
  std::map<std::string, int> counts;
  for (const Attempt& lost : totals.lost) ++counts[lost.detail];
  return counts;
}

}  // namespace

std::string table_head() {
  return fmt::format(kRow, "STEP", "SENT", "LOST", "WORST LATENCY", "RECOVERY", "PROMISE");
}

std::string table_row(const StepResult& result) {
  return fmt::format(kRow, name_of(result.step).title, result.totals.sent, result.totals.lost.size(),
                     rounded(result.totals.worst_latency), result.recovery ? rounded(*result.recovery) : "-",
                     result.broken.empty() ? "kept" : "BROKEN");
}

bool all_kept(std::span<const StepResult> results) {
  return std::ranges::all_of(results, [](const StepResult& result) { return result.broken.empty(); });
}

std::string verdict(std::span<const StepResult> results) {
  if (all_kept(results)) {
    return "Every promise was kept: a kill lost at most what its victims had accepted, and the restart "
           "nothing.\n";
  }
  std::string text;
  for (const StepResult& result : results) {
    if (result.broken.empty()) continue;
    for (const std::string& promise : result.broken) {
      text += fmt::format("{}: {}\n", name_of(result.step).title, logs::terminal_safe(promise));
    }
    for (const auto& [cause, count] : causes(result.totals)) text += fmt::format("{:>8}  {}\n", count, cause);
  }
  return text;
}

std::string json_report(const Drill& drill, std::span<const StepResult> results) {
  namespace json = boost::json;
  json::array steps;
  for (const StepResult& result : results) {
    json::array broken;
    for (const std::string& promise : result.broken) broken.emplace_back(logs::terminal_safe(promise));
    steps.emplace_back(json::object{
        {"step", name_of(result.step).key},
        {"sent", result.totals.sent},
        {"lost", result.totals.lost.size()},
        {"causes", json::value_from(causes(result.totals))},
        {"worst_latency_ms", whole_milliseconds(result.totals.worst_latency)},
        {"recovery_ms", result.recovery ? json::value(whole_milliseconds(*result.recovery)) : json::value()},
        {"kept", result.broken.empty()},
        {"broken", broken}});
  }
  return json::serialize(json::object{{"service", drill.service},
                                      {"address", logs::valid_utf8(drill.target.address.text())},
                                      {"path", drill.target.path},
                                      {"clients", kClients},
                                      {"keep_alive", drill.keep_alive},
                                      {"kept", all_kept(results)},
                                      {"steps", steps}}) +
         "\n";
}

}  // namespace kume::drill
