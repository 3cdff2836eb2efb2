#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "api/selection.h"
#include "api/wire.h"
#include "cli/actions.h"
#include "cli/dropped_lines.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "logs/directory.h"
#include "logs/text.h"
#include "logs/timestamp.h"
#include "os/self.h"
#include "runtime/process/host.h"
#include "runtime/run.h"

// `logs` and `events`. They read the files where they can, and otherwise ask the supervisor to.
namespace kume::cli {
namespace {

using api::ClientResult;
using api::LogDir;
using api::LogRequest;

ClientResult<LogRequest> request_from(const Arguments& arguments, bool events) {
  const char* usual_lines = arguments.follow && arguments.since.empty() ? "10" : "all";
  net::Parameters parameters{{"lines", arguments.lines.empty() ? usual_lines : arguments.lines}};
  if (!arguments.worker.empty()) parameters.emplace("worker", arguments.worker);
  if (!arguments.stream.empty()) parameters.emplace("stream", arguments.stream);
  if (arguments.raw && arguments.json) return api::bad_request(error("--raw and --json do not go together"));
  Result<LogRequest> request = api::parse_log_request(parameters);
  if (!request) return api::bad_request(request.error());
  request->events = events;
  request->services = arguments.operands;
  request->since = arguments.since;
  request->until = arguments.until;
  request->raw = !events && !arguments.json;
  request->grep = arguments.grep;
  request->follow = arguments.follow;
  return *request;
}

std::vector<LogDir> log_dirs_in(const std::string& dir) {
  std::vector<LogDir> dirs{{"", dir}};
  for (const std::string& name : logs::logged_services(dir)) dirs.push_back({name, dir});
  return dirs;
}

// A running supervisor is asked first: the file may have been edited or broken since it was read.
ClientResult<std::vector<LogDir>> find_log_dirs(const Arguments& arguments) {
  if (!arguments.dir.empty()) {
    if (::access(arguments.dir.c_str(), R_OK | X_OK) != 0)
      return errno_error("cannot read {}", arguments.dir);
    return log_dirs_in(arguments.dir);
  }
  if (!arguments.lookup_error.empty()) return find_supervisor(arguments).error();
  if (const auto answer = get_for_services(arguments, "/api/log-dirs"))
    return KUME_TRY(api::parse_log_dirs(*answer));
  const Result<config::Config> config = runtime::load_config(arguments.config());
  if (config) return api::log_dirs(*config);
  const std::string usual = runtime::describe_host(arguments.config()).state_dir + "/logs";
  if (::access(usual.c_str(), R_OK) == 0) {
    print_stderr(fmt::format("note: the configuration has errors (see `check`), so this reads {}", usual));
    return log_dirs_in(usual);
  }
  if (!is_in_use(arguments.config())) {
    return api::bad_request(
        error("there is no {}; name a service that `ls` shows, a configuration with -c, or the logs' "
              "directory with --dir",
              arguments.config()));
  }
  return api::bad_request(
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
  explicit Printer(const Arguments& arguments) : json_(arguments.json), raw_(arguments.raw) {}
  void operator()(const logs::Record& record) const {
    if (logs::is_skip_note(record)) return print_stderr(logs::terminal_safe(record.text));
    // A note about dropped lines is ours, so it is not among the program's bytes.
    if (raw_ && record.stream == logs::Stream::kume) return print_stderr(record.text);
    print(raw_ ? record.text : json_ ? logs::render_json(record) : logs::render_text(record, colour_));
    print("\n");
  }

 private:
  bool json_;
  bool raw_;
  bool colour_ = use_colour();
};

ClientResult<> read_files(const Arguments& arguments, const LogRequest& request,
                          const std::vector<LogDir>& dirs) {
  const Printer show(arguments);
  os::raise_file_limit();
  Result<logs::Query> query = api::log_query(request, dirs);
  if (!query) return api::bad_request(query.error());
  const auto reader = logs::Reader::open(*std::move(query));
  if (!reader)
    return reader.error().code == 0 ? api::bad_request(reader.error()) : api::ClientError(reader.error());
  for (bool explain_silence = !request.events && arguments.dir.empty();;) {
    while (const std::optional<logs::Record> record = KUME_TRY((*reader)->next())) {
      show(*record);
      explain_silence = false;
    }
    if (std::exchange(explain_silence, false)) explain_dropped_lines(arguments, dirs);
    if (!request.follow) return {};
    pause_output(std::chrono::ceil<std::chrono::milliseconds>(logs::kFollowInterval));
  }
}

// With --follow this outlives the supervisor, and resumes from the last line's time when the next one starts.
ClientResult<> read_through(const api::Client& client, const std::string& path, LogRequest request,
                            const Printer& show) {
  std::optional<WallTime> latest;
  int at_latest = 0;  // lines shown that bear that time
  for (bool first = true;; first = false) {
    int repeats = at_latest;
    const WallTime asked = WallClock::now();
    ClientResult<> read = client.stream(path + api::query_string(request), [&](std::string_view line) {
      const Result<logs::Record> record = api::parse_record(line);
      if (record && logs::is_skip_note(*record)) return show(*record);
      if (!record || (record->time == latest && repeats-- > 0)) return;
      at_latest = record->time == latest ? at_latest + 1 : 1;
      latest = record->time;
      show(*record);
      if (request.follow) flush_output();
    });
    if (!request.follow || (first && !read && read.error().kind != api::ClientError::Kind::cut)) return read;
    if (!read && read.error().kind == api::ClientError::Kind::bad_request && request.lines == 0) return read;
    // Lines in the raw format have no time to go on from.
    const bool raw =
        (!latest && at_latest > 0) || (!read && read.error().kind == api::ClientError::Kind::bad_request);
    if (!latest && !raw) latest = asked;
    if (raw) latest.reset(), at_latest = 0;
    request.since = latest ? logs::stamp(*latest) : "";
    request.lines = latest ? std::nullopt : std::optional<uint64_t>(0);
    pause_output(std::chrono::milliseconds(200));
  }
}

ClientResult<> show_history(const Arguments& arguments, bool events) {
  const LogRequest request = KUME_TRY(request_from(arguments, events));
  const std::vector<LogDir> dirs = KUME_TRY(find_log_dirs(arguments));
  const Printer show(arguments);
  // Where there is no event log, the supervisor still has the latest events in memory.
  if (events && (!dirs.front().files || (arguments.dir.empty() && lacks_events(dirs.front().dir)))) {
    const api::ClientResult<api::Client> client = find_supervisor(arguments);
    if (client) return read_through(*client, "/api/events", request, show);
    if (!dirs.front().files) return client.error();
  }
  for (const LogDir& entry : dirs) {
    const bool wanted =
        entry.service.empty() || (!events && api::is_selected(request.services, entry.service));
    if (!wanted || !entry.files || !forbidden(entry.dir)) continue;
    const api::ClientResult<api::Client> client = find_supervisor(arguments);
    if (client) return read_through(*client, "/api/logs", request, show);
    return error("cannot read {}: Permission denied, and no supervisor is running to read it for you",
                 entry.dir);
  }
  return read_files(arguments, request, dirs);
}

ExitStatus exit_status(const ClientResult<>& shown) { return shown ? ExitStatus::ok : fail(shown.error()); }

}  // namespace

ExitStatus show_logs(const Arguments& arguments) { return exit_status(show_history(arguments, false)); }
ExitStatus show_events(const Arguments& arguments) { return exit_status(show_history(arguments, true)); }

}  // namespace kume::cli
