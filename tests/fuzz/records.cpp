// What Kume stores and reads again: the history of deploys, compressed logs, and the monitor's files.
#include <fcntl.h>
#include <zlib.h>

#include <algorithm>

#include "api/wire.h"
#include "common/file.h"
#include "deploys/history.h"
#include "logs/colours.h"
#include "logs/gzip_file.h"
#include "logs/parse.h"
#include "logs/text.h"
#include "monitor/alert_text.h"
#include "monitor/alerts.h"
#include "monitor/history_routes.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using namespace std::chrono_literals;

void check_json(std::string_view text) {
  const std::string_view line = text.substr(0, text.size() - 1);
  require(text.ends_with('\n') && logs::is_json_object(line), "it is one line of harmless JSON", text);
}

void deploy_history(std::string_view file) {
  write_scratch("history.jsonl", file);
  const auto read = deploys::read_history(scratch());
  if (!read) return require(is_printable(read.error().message), "an error is printable");
  const std::string lines = deploys::history_json(*read);
  require(is_printable(lines), "the history is printable", lines);
  require(deploys::history_json(deploys::parse_history(lines)) == lines, "the history reads back", lines);
  require(deploys::select_history(*read, {}, {})->size() <= read->size(), "a selection adds nothing");
}

// The file is given three times over, so that a short one can hold several of the reader's blocks.
void compressed_log(std::string_view members) {
  const std::string path = write_scratch("log.gz", fmt::format("{0}{0}{0}", members));
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  logs::GzipFile file(fd.get(), path);
  const auto size = file.size();
  if (!size) return require(is_printable(size.error().message), "an error is printable");

  std::string expected(*size + 1, '\0');
  gzFile reference = ::gzopen(path.c_str(), "re");
  expected.resize(std::max(::gzread(reference, expected.data(), expected.size()), 0));
  ::gzclose(reference);
  require(expected.size() == *size, "the size is zlib's");
  for (const uint64_t at : {*size, *size / 3 * 2, *size / 3, uint64_t{0}}) {
    const auto part = file.read(at, *size / 4 + 1);
    require(part && *part == expected.substr(at, *size / 4 + 1), "the content is zlib's, at any offset");
  }
}

void log_text(std::string_view bytes) {
  bytes = bytes.substr(0, bytes.find('\n'));
  std::string stored;
  logs::append_reversibly_escaped(stored, bytes);
  require(logs::terminal_safe(stored) == stored, "a stored line is harmless", stored);
  require(logs::unescaped(stored) == bytes, "a stored line gives the same bytes back", stored);
  std::string shown;
  logs::append_coloured(shown, bytes, true);
  shown = logs::without_colours(shown);
  require(logs::terminal_safe(shown) == shown, "nothing but colours reaches a terminal", shown);
}

// No thread is started, so nothing is sent.
std::string reopen_alerts(std::string_view file, bool review) {
  const std::string path = write_scratch("alerts.json", file);
  api::NotifyTarget target;
  target.url = "http://127.0.0.1:1/";
  monitor::Alerts alerts;
  require(!!alerts.open({target}, path), "no saved file keeps the monitor from starting");
  if (review) {
    for (const char* kind : {"crash", "gave_up", monitor::kErrorRate})
      alerts.add(monitor::make_event(WallClock::now(), logs::Level::error, kind, "web", "it failed"));
    alerts.review({.services = {{.name = "web", .state = api::ServiceState::running}}});
  }
  alerts.save();
  const std::string saved = *read_file(path);
  check_json(saved);
  return saved.substr(saved.find("\"targets\":"));
}

void saved_alerts(std::string_view file) {
  const std::string targets = reopen_alerts(file, true);
  require(reopen_alerts("{" + targets, false) == targets, "the next monitor has the same incidents", targets);
}

void alert(std::string_view json) {
  const auto event = logs::parse_event(json);
  if (!event) return;
  check_json(monitor::webhook_body(*event));
  const std::string subject = monitor::mail_subject(*event);
  require(logs::terminal_safe(subject) == subject, "no event adds a header to a mail", subject);
}

class Query final : public net::Exchange {
 public:
  std::optional<std::string> header(const std::string& /*name*/) const override { return std::nullopt; }
  void set_header(const std::string& /*name*/, const std::string& /*value*/) override {}
  void answer(int status, const char* /*type*/, std::string_view content) override {
    require(status < 500, "no query is taken for a fault of the database", content);
    require(content.find("hunter") == content.npos || status != 200 || asks_for_secret(),
            "a client without the token sees no secret", content);
    check_json(content);
  }
  void begin(const char* /*type*/) override {}
  bool write(std::string_view /*content*/) override { return false; }

 private:
  bool asks_for_secret() const { return net::target_text(*this).find("hunter") != std::string::npos; }
};

void history_query(std::string_view text) {
  static monitor::History history("");
  [[maybe_unused]] static const bool filled = [] {
    const WallTime then = WallClock::now() - 1s;
    history.add({{"web", {.time_ms = monitor::milliseconds_of(then), .requests = 1, .latency = {0, 1}}}});
    logs::Record event = monitor::make_event(then, logs::Level::error, "crash", "web", "hunter");
    event.public_message = "it failed";
    history.add(std::move(event));
    return true;
  }();
  const auto target = net::parse_target(text);
  if (!target) return;
  Query query;
  query.parameters = target->parameters;
  monitor::send_history(query, history, [](const std::string& name) { return name == "idle"; });
  monitor::send_past_events(query, history);
}

}  // namespace

// The first line names the kind.
void records(std::string_view input) {
  constexpr std::pair<std::string_view, void (*)(std::string_view)> kKinds[] = {
      {"deploys\n", deploy_history}, {"gzip\n", compressed_log}, {"text\n", log_text},
      {"alerts\n", saved_alerts},    {"event\n", alert},         {"query\n", history_query}};
  for (const auto& [kind, check] : kKinds) {
    if (input.starts_with(kind)) check(input.substr(kind.size()));
  }
}

}  // namespace kume::fuzz
