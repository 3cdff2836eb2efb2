#include "api/log_request.h"

#include <algorithm>
#include <climits>
#include <set>

#include "api/client.h"
#include "api/selection.h"
#include "common/environment.h"
#include "logs/words.h"

namespace kume::api {
namespace {

Result<int> number(const std::string& name, const std::string& text) {
  const std::optional<uint64_t> value = whole_number(text);
  if (value && *value <= INT_MAX) return static_cast<int>(*value);
  return error("{} must be a whole number from 0 to {}, not \"{}\"", name, INT_MAX, text);
}

Result<std::vector<logs::Log>> choose_logs(const std::vector<std::string>& globs, std::vector<LogDir> dirs) {
  const LogDir top = std::move(dirs.front());
  dirs.erase(dirs.begin());
  std::set<std::string> names;
  for (const LogDir& entry : dirs) names.insert(entry.service);
  if (!std::ranges::all_of(globs, [&](const std::string& glob) { return names.contains(glob); })) {
    for (const std::string& name : logs::logged_services(top.dir)) {
      if (names.insert(name).second) dirs.push_back({name, top.dir});
    }
  }
  KUME_TRY(check_selection(globs, {names.begin(), names.end()}));
  std::vector<logs::Log> found;
  for (const LogDir& entry : dirs) {
    if (entry.files && is_selected(globs, entry.service)) found.push_back({entry.dir, entry.service});
  }
  if (found.empty() && !dirs.empty()) {
    return error("there is no log file to read, since logs.files is false; see the supervisor's own output");
  }
  return found;
}

// Refuses a glob that matches neither a configured service nor one in the event log, so that a misspelt
// name does not look like a service without events.
Result<> check_event_selection(const std::vector<std::string>& globs, const std::vector<LogDir>& dirs) {
  std::vector<std::string> names;
  for (const LogDir& entry : dirs) {
    if (!entry.service.empty()) names.push_back(entry.service);
  }
  for (const std::string& glob : globs) {
    const Result<> known = check_selection({glob}, names);
    if (known) continue;
    const auto reader = logs::Reader::open({.logs = {{dirs.front().dir, ""}}, .last = 1, .services = {glob}});
    const auto event = reader ? (*reader)->next() : reader.error();
    if (event && !*event) return known.error();
  }
  return {};
}

}  // namespace

std::string query_string(const LogRequest& request) {
  std::string text = fmt::format("?events={:d}&follow={:d}&since={}&grep={}", request.events, request.follow,
                                 query_value(request.since), query_value(request.grep));
  for (const std::string& service : request.services) text += "&service=" + query_value(service);
  text += request.lines ? fmt::format("&lines={}", *request.lines) : "&lines=all";
  if (request.worker) text += fmt::format("&worker={}", *request.worker);
  if (!request.until.empty()) text += "&until=" + query_value(request.until);
  if (request.stream)
    text += fmt::format("&stream={}", logs::kStreamWords[static_cast<int>(*request.stream)]);
  if (request.raw) text += "&raw=1";
  return text;
}

Result<LogRequest> parse_log_request(const net::Parameters& parameters) {
  LogRequest request{.lines = 100};
  for (const auto& [name, value] : parameters) {
    const bool yes = value != "0" && value != "false";
    if (name == "service") {
      request.services.push_back(value);
    } else if (name == "lines") {
      request.lines.reset();
      if (value != "all") request.lines = KUME_TRY(number(name, value));
    } else if (name == "worker") {
      request.worker = KUME_TRY(number(name, value));
    } else if (name == "since") {
      request.since = value;
    } else if (name == "until") {
      request.until = value;
    } else if (name == "stream") {
      request.stream = logs::from_word<logs::Stream>(logs::kStreamWords, value);
      if (!request.stream) return error("stream must be out or err, not \"{}\"", value);
    } else if (name == "raw") {
      request.raw = yes;
    } else if (name == "grep") {
      request.grep = value;
    } else if (name == "follow") {
      request.follow = yes;
    } else if (name == "events") {
      request.events = yes;
    } else {
      return error(
          "unknown parameter \"{}\"; there are service, lines, worker, stream, since, until, grep, raw, "
          "follow and events",
          name);
    }
  }
  return request;
}

bool Period::contains(WallTime time) const {
  const WallTime shown = std::chrono::floor<std::chrono::microseconds>(time);
  return shown >= since.value_or(shown) && shown <= until.value_or(shown);
}

Result<Period> period_of(const LogRequest& request) {
  const WallTime now = WallClock::now();
  Period period;
  if (!request.since.empty()) period.since = KUME_TRY(logs::parse_since(request.since, now));
  if (request.until.empty()) return period;
  if (request.follow) return error("until and follow do not go together");
  // A time of day is the first such moment after `since`, which may be yet to come.
  const bool time_of_day = request.until.find(':') != std::string::npos;
  period.until = KUME_TRY(logs::parse_since(request.until, now));
  if (time_of_day && period.until < period.since)
    period.until = KUME_TRY(logs::parse_since(request.until, *period.since + std::chrono::days(1)));
  if (period.until < period.since)
    return error("until ({}) is before since ({})", request.until, request.since);
  return period;
}

Result<logs::Query> log_query(const LogRequest& request, std::vector<LogDir> dirs) {
  logs::Query query{.last = request.lines, .grep = request.grep, .worker = request.worker};
  query.follow = request.follow;
  query.stream = request.stream;
  query.exact = request.raw;
  const Period period = KUME_TRY(period_of(request));
  query.since = period.since;
  query.until = period.until;
  if (request.events) {
    KUME_TRY(check_event_selection(request.services, dirs));
    query.logs = {{dirs.front().dir, ""}};
    query.services = request.services;
  } else {
    query.logs = KUME_TRY(choose_logs(request.services, std::move(dirs)));
  }
  return query;
}

}  // namespace kume::api
