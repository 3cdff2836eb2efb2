#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/actions.h"
#include "cli/dropped_lines.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "control/selection.h"
#include "control/wire.h"
#include "daemon/host.h"
#include "daemon/run.h"
#include "logs/directory.h"
#include "logs/text.h"
#include "logs/timestamp.h"
#include "os/self.h"

// `logs` and `events`. They read the files where they can, and otherwise ask the supervisor to.
namespace kume::cli {
namespace {

using control::LogPlace;
using control::LogRequest;

Error bad_usage(const Error& failure) { return {failure.message, control::kBadRequest}; }

Result<LogRequest> request_from(const Arguments& arguments, bool events) {
  const char* usual_lines = arguments.follow && arguments.since.empty() ? "10" : "all";
  control::Parameters parameters{{"lines", arguments.lines.empty() ? usual_lines : arguments.lines}};
  if (!arguments.worker.empty()) parameters.emplace("worker", arguments.worker);
  Result<LogRequest> request = control::parse_log_request(parameters);
  if (!request) return bad_usage(request.error());
  request->events = events;
  request->services = arguments.operands;
  request->since = arguments.since;
  request->grep = arguments.grep;
  request->follow = arguments.follow;
  return request;
}

std::vector<LogPlace> places_in(const std::string& dir) {
  std::vector<LogPlace> places{{"", dir}};
  for (const std::string& name : logs::logged_services(dir)) places.push_back({name, dir});
  return places;
}

// A running supervisor knows best: the file may have been edited or broken since it was read.
Result<std::vector<LogPlace>> find_places(const Arguments& arguments) {
  if (!arguments.dir.empty()) {
    if (::access(arguments.dir.c_str(), R_OK | X_OK) != 0)
      return errno_error("cannot read {}", arguments.dir);
    return places_in(arguments.dir);
  }
  if (const auto answer = ask_about_services(arguments, "/api/log-dirs"))
    return control::parse_log_places(*answer);
  const Result<config::Config> config = daemon::load_config(arguments.config());
  if (config) return control::log_places(*config);
  const std::string usual = daemon::describe_host(arguments.config()).state_dir + "/logs";
  if (::access(usual.c_str(), R_OK) == 0) {
    tell(fmt::format("note: the configuration has errors (see `check`), so this reads {}", usual));
    return places_in(usual);
  }
  return bad_usage(
      error("no supervisor says where the logs are, and the configuration cannot; name their "
            "directory with --dir, or mend this:\n{}",
            config.error().message));
}

bool forbidden(const std::string& dir) { return ::access(dir.c_str(), R_OK | X_OK) != 0 && errno == EACCES; }

bool lacks_events(const std::string& dir) {
  return std::ranges::all_of(std::array{0, 1}, [&](int rotation) {
    struct stat file{};
    if (::stat((dir + "/" + logs::log_name("", rotation)).c_str(), &file) != 0) return errno != EACCES;
    return file.st_size == 0;
  });
}

class Printer {
 public:
  explicit Printer(bool json) : json_(json) {}
  void operator()(const logs::Record& record) const {
    if (logs::is_skip_note(record)) return tell(logs::terminal_safe(record.text));
    print(json_ ? logs::render_json(record) : logs::render_text(record, colour_));
    print("\n");
  }

 private:
  bool json_;
  bool colour_ = use_colour();
};

Result<> read_files(const Arguments& arguments, const LogRequest& request,
                    const std::vector<LogPlace>& places) {
  const Printer show(arguments.json);
  os::raise_file_limit();
  Result<logs::Query> query = control::log_query(request, places);
  if (!query) return bad_usage(query.error());
  const auto reader = logs::Reader::open(*std::move(query));
  if (!reader) return reader.error().code == 0 ? bad_usage(reader.error()) : reader.error();
  for (bool explain_silence = !request.events && arguments.dir.empty();;) {
    while (const std::optional<logs::Record> record = KUME_TRY((*reader)->next())) {
      show(*record);
      explain_silence = false;
    }
    if (std::exchange(explain_silence, false)) tell_of_dropped_lines(arguments, places);
    if (!request.follow) return {};
    pause_output(std::chrono::ceil<std::chrono::milliseconds>(logs::kFollowInterval));
  }
}

// A follower outlasts the supervisor: it goes on from the last line's time when there is one again.
Result<> read_through(const control::Client& client, const std::string& path, LogRequest request,
                      const Printer& show) {
  std::optional<WallTime> latest;
  int at_latest = 0;  // lines shown that bear that time
  for (bool first = true;; first = false) {
    int repeats = at_latest;
    const WallTime asked = WallClock::now();
    Result<> read = client.stream(path + control::query_string(request), [&](std::string_view line) {
      const Result<logs::Record> record = control::parse_record(line);
      if (record && logs::is_skip_note(*record)) return show(*record);
      if (!record || (record->time == latest && repeats-- > 0)) return;
      at_latest = record->time == latest ? at_latest + 1 : 1;
      latest = record->time;
      show(*record);
      if (request.follow) flush_output();
    });
    if (!request.follow || (first && !read && read.error().code != control::kCut)) return read;
    if (!read && read.error().code == control::kBadRequest && request.lines == 0) return read;
    // Lines in the raw format have no time to go on from.
    const bool raw = (!latest && at_latest > 0) || (!read && read.error().code == control::kBadRequest);
    if (!latest && !raw) latest = asked;
    if (raw) latest.reset(), at_latest = 0;
    request.since = latest ? logs::stamp(*latest) : "";
    request.lines = latest ? std::nullopt : std::optional<uint64_t>(0);
    pause_output(std::chrono::milliseconds(200));
  }
}

Result<> show_history(const Arguments& arguments, bool events) {
  const LogRequest request = KUME_TRY(request_from(arguments, events));
  const std::vector<LogPlace> places = KUME_TRY(find_places(arguments));
  const Printer show(arguments.json);
  // A supervisor that writes no events, or cannot, still remembers the latest.
  if (events && (!places.front().files || (arguments.dir.empty() && lacks_events(places.front().dir)))) {
    const Result<control::Client> client = find_supervisor(arguments);
    if (client) return read_through(*client, "/api/events", request, show);
    if (!places.front().files) return client.error();
  }
  for (const LogPlace& place : places) {
    const bool wanted =
        place.service.empty() || (!events && control::chosen(request.services, place.service));
    if (!wanted || !place.files || !forbidden(place.dir)) continue;
    const Result<control::Client> client = find_supervisor(arguments);
    if (client) return read_through(*client, "/api/logs", request, show);
    return error("cannot read {}: Permission denied, and no supervisor is running to read it for you",
                 place.dir);
  }
  return read_files(arguments, request, places);
}

int exit_status(const Result<>& shown) { return shown ? kDone : fail(shown.error()); }

}  // namespace

int show_logs(const Arguments& arguments) { return exit_status(show_history(arguments, false)); }
int show_events(const Arguments& arguments) { return exit_status(show_history(arguments, true)); }

}  // namespace kume::cli
