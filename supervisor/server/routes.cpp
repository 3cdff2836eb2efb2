#include "server/routes.h"

#include <algorithm>
#include <thread>

#include "api/log_request.h"
#include "api/selection.h"
#include "api/wire.h"
#include "deploys/history.h"
#include "net/forward.h"
#include "os/account.h"
#include "os/unix_socket.h"
#include "server/documents.h"
#include "server/redact.h"

namespace kume::server {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";
constexpr std::chrono::seconds kDisconnectCheckInterval{1};  // while there is nothing to send
constexpr std::chrono::seconds kFeedCheckInterval{30};

std::optional<api::Command::Verb> verb_at(std::string_view path) {
  return path.starts_with("/api/") ? api::find_verb(path.substr(5)) : std::nullopt;
}

std::vector<std::string> globs_in(const net::Exchange& exchange) {
  std::vector<std::string> globs;
  for (const auto& [name, value] : exchange.parameters) {
    if (name == "service") globs.push_back(value);
  }
  return globs;
}

std::vector<std::string> names_in(const api::Status& snapshot) {
  std::vector<std::string> names;
  names.reserve(snapshot.services.size());
  for (const api::ServiceStatus& service : snapshot.services) names.push_back(service.name);
  return names;
}

// A glob is also valid if it matches the service of a recorded event, which may since have been removed.
Result<> check_event_selection(std::vector<std::string> globs, const api::Status& snapshot,
                               const std::vector<logs::Record>& events) {
  std::erase_if(globs, [&](const std::string& glob) {
    return std::ranges::any_of(events,
                               [&](const logs::Record& event) { return api::matches(glob, event.service); });
  });
  return api::check_selection(globs, names_in(snapshot));
}

void turn_away(net::Exchange& exchange, const Refusal& refusal) {
  if (refusal.status == 401) exchange.set_header("WWW-Authenticate", "Bearer");
  // A link's token follows its `#`, which only the page's script can see.
  const bool browser = exchange.header("Accept").value_or("").starts_with("text/html");
  if (refusal.status == 401 && exchange.path == "/" && browser) return send_page(exchange, 401);
  exchange.refuse(refusal.status, refusal.why);
}

void send_records(net::Exchange& exchange, logs::Reader& reader, bool follow) {
  std::string batch;
  while (true) {
    const auto next = reader.next();
    if (!next) {
      const logs::Record note{
          .time = WallClock::now(), .stream = logs::Stream::kume, .text = next.error().message};
      exchange.write(batch + logs::render_json(note) + '\n');
      return;
    }
    if (*next) batch += logs::render_json(**next) + '\n';
    if (*next && batch.size() < 32768) continue;
    if (!exchange.write(std::exchange(batch, {}))) return;
    if (*next) continue;
    if (!follow || exchange.client_gone()) return;
    std::this_thread::sleep_for(logs::kFollowInterval);
  }
}

std::string sender_of(const net::Exchange& exchange) {
  if (exchange.by_token) return "token";
  const std::string uid = std::to_string(os::peer_credentials(exchange.socket).uid);
  const Result<os::Account> account = os::find_account(uid, "");
  return account ? account->name : uid;
}

// Sends progress as it comes, if that was asked for, and then the outcome.
void relay(net::Exchange& exchange, ReplyQueue& queue) {
  const bool streamed = exchange.accepts_json_lines();
  if (streamed) exchange.begin(net::kJsonLines);
  while (!exchange.client_gone()) {
    const ReplyQueue::Batch batch = queue.collect(kDisconnectCheckInterval);
    std::string lines;
    for (const std::string& line : batch.progress) lines += api::progress_json(line);
    if (streamed) exchange.write(batch.outcome ? lines + api::outcome_json(*batch.outcome) : lines);
    if (!batch.outcome) continue;
    if (!streamed) send_outcome(exchange, *batch.outcome);
    return;
  }
}

}  // namespace

void send_page(net::Exchange& exchange, int status) {
  const std::string nonce = random_hex();
  exchange.set_header(
      "Content-Security-Policy",
      fmt::format("default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src data:; "
                  "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
                  nonce));
  exchange.set_header("Referrer-Policy", "no-referrer");
  exchange.answer(status, "text/html; charset=utf-8", dashboard_page(nonce));
}

void send_outcome(net::Exchange& exchange, const api::Outcome& outcome) {
  const int status = outcome.status == ExitStatus::ok          ? 200
                     : outcome.status == ExitStatus::bad_input ? 400
                                                               : 409;
  exchange.answer(status, net::kJson, api::outcome_json(outcome));
}

bool narrow_or_refuse(net::Exchange& exchange, api::Status& status) {
  const std::vector<std::string> globs = globs_in(exchange);
  if (const Result<> known = api::check_selection(globs, names_in(status)); !known)
    return exchange.refuse(404, known.error().message), false;
  std::erase_if(status.services, [&](const auto& each) { return !api::is_selected(globs, each.name); });
  status.whole = status.whole && globs.empty();
  return true;
}

void Routes::handle(net::Exchange& exchange, const Guard& guard) {
  if (const Serve serve = admit(exchange, guard)) (this->*serve)(exchange);
}

Routes::Serve Routes::admit(net::Exchange& exchange, const Guard& guard) {
  struct Route {
    std::string_view path;
    AccessLevel needs;
    Serve serve;
    const char* method = "GET";
  };
  static constexpr Route kRoutes[] = {
      {"/healthz", AccessLevel::anyone, &Routes::health},
      {"/readyz", AccessLevel::anyone, &Routes::health},
      {"/", AccessLevel::viewer, &Routes::page},
      {"/durum", AccessLevel::viewer, &Routes::durum},
      {"/metrics", AccessLevel::viewer, &Routes::metrics},
      {"/api/events", AccessLevel::viewer, &Routes::recent_events},
      {kHistoryPath, AccessLevel::viewer, &Routes::ask_monitor},
      {kHistoryEventsPath, AccessLevel::viewer, &Routes::ask_monitor},
      {kTestAlertPath, AccessLevel::trusted, &Routes::ask_monitor, "POST"},
      {"/api/status", AccessLevel::trusted, &Routes::durum},
      {"/api/logs", AccessLevel::trusted, &Routes::log},
      {"/api/log-dirs", AccessLevel::trusted, &Routes::log_dirs},
      {"/api/releases", AccessLevel::trusted, &Routes::releases},
      {"/api/dashboard", AccessLevel::trusted, &Routes::link},
  };
  Route route{"", AccessLevel::viewer, nullptr};
  if (verb_at(exchange.path)) route = {"", AccessLevel::trusted, &Routes::command, "POST"};
  for (const Route& each : kRoutes) {
    if (each.path == exchange.path) route = each;
  }

  if (const std::optional<Refusal> refusal = guard(route.needs))
    return turn_away(exchange, *refusal), nullptr;
  if (route.serve == nullptr) return exchange.refuse(404, "there is nothing at this path"), nullptr;
  if (exchange.method != route.method) {
    exchange.set_header("Allow", route.method);
    return exchange.refuse(405, fmt::format("use {} here", route.method)), nullptr;
  }
  exchange.trusted = !guard(AccessLevel::trusted);
  if (route.needs == AccessLevel::trusted) exchange.prioritize();
  return route.serve;
}

void Routes::feed(net::Exchange& exchange, const std::string& log_dir) {
  if (!log_dir.empty()) events.load_earlier(log_dir);
  exchange.prioritize();
  exchange.begin(net::kJsonLines);
  uint64_t seen = 0;
  for (auto batch = events.all(seen);; batch = events.wait_for_more(seen, kFeedCheckInterval)) {
    std::string text;
    for (logs::Record& event : batch) {
      text += logs::render_json(event) + '\n';
      event.text = redacted_message(event);
      text += logs::render_json(event) + '\n';
    }
    if (!exchange.write(text) || !exchange.parameters.contains("follow") || exchange.client_gone()) return;
  }
}

void Routes::ask_monitor(net::Exchange& exchange) {
  net::HttpClient monitor({.path = monitor_socket_});
  if (!monitor.connect(5))
    return exchange.refuse(404, "no monitor is running: set status.listen or notify, and reload");
  if (!net::forward(exchange, monitor, "")) exchange.refuse(503, "the monitor is not answering");
}

void Routes::set_link(Result<std::string> link) {
  const std::lock_guard lock(link_mutex_);
  link_ = std::move(link);
}

std::shared_ptr<const api::Status> Routes::snapshot_or_refuse(net::Exchange& exchange, const Scope& scope) {
  auto snapshot = backend.snapshot(scope);
  if (!snapshot) exchange.refuse(503, kNotAnswering);
  return snapshot;
}

void Routes::page(net::Exchange& exchange) { send_page(exchange, 200); }

// Anyone may ask, so the answer names no service.
void Routes::health(net::Exchange& exchange) {
  const bool readiness = exchange.path == "/readyz";
  const auto snapshot = snapshot_or_refuse(exchange, {.all = readiness});
  if (!snapshot) return;
  const bool ready = snapshot->supervisor.state == api::SupervisorState::running &&
                     std::ranges::all_of(snapshot->services, &api::ServiceStatus::ready);
  if (readiness && !ready) return exchange.answer(503, kText, "not ready\n");
  exchange.answer(200, kText, "ok\n");
}

void Routes::durum(net::Exchange& exchange) {
  const uint64_t published = events.count();
  const auto snapshot = snapshot_or_refuse(exchange, Scope::of(globs_in(exchange)));
  if (!snapshot) return;
  api::Status status = *snapshot;
  if (!narrow_or_refuse(exchange, status)) return;
  status.supervisor.version = KUME_VERSION;
  status.supervisor.events = published;
  meter_.measure(status);
  if (!exchange.trusted) redact(status);
  exchange.answer(200, net::kJson, api::status_json(status, exchange.path != "/durum"));
}

void Routes::metrics(net::Exchange& exchange) {
  if (const auto snapshot = snapshot_or_refuse(exchange, {.all = true})) {
    api::Status status = *snapshot;
    meter_.measure(status);
    exchange.answer(200, "text/plain; version=0.0.4; charset=utf-8", metrics_document(status));
  }
}

void Routes::link(net::Exchange& exchange) {
  backend.snapshot(Scope::none());  // lets a supervisor that is starting finish its configuration
  std::unique_lock lock(link_mutex_);
  const Result<std::string> url = link_;
  lock.unlock();
  if (!url) return exchange.refuse(404, url.error().message);
  exchange.answer(200, net::kJson, net::JsonWriter().open('{').field("url", *url).close('}').line());
}

// A glob that matches nothing may be a removed service's, which the client will look for in every directory.
void Routes::log_dirs(net::Exchange& exchange) {
  const std::vector<std::string> globs = globs_in(exchange);
  const auto snapshot = snapshot_or_refuse(exchange, Scope::of(globs));
  if (!snapshot) return;
  std::vector<api::LogDir> found = api::log_dirs(*snapshot);
  if (api::check_selection(globs, names_in(*snapshot))) {
    std::erase_if(found, [&](const api::LogDir& each) {
      return !each.service.empty() && !api::is_selected(globs, each.service);
    });
  }
  exchange.answer(200, net::kJson, api::log_dirs_json(found));
}

void Routes::releases(net::Exchange& exchange) {
  const std::vector<std::string> globs = globs_in(exchange);
  const auto snapshot = snapshot_or_refuse(exchange, {.all = false, .names = globs});
  if (!snapshot) return;
  Result<deploys::History> history = deploys::read_history(snapshot->state_dir);
  if (!history) return exchange.refuse(500, history.error().message);
  history = deploys::select_history(*std::move(history), globs, names_in(*snapshot));
  if (!history) return exchange.refuse(400, history.error().message);
  exchange.answer(200, net::kJsonLines, deploys::history_json(*history));
}

void Routes::log(net::Exchange& exchange) {
  const Result<api::LogRequest> request = api::parse_log_request(exchange.parameters);
  if (!request) return exchange.refuse(400, request.error().message);
  auto snapshot = snapshot_or_refuse(exchange, Scope::of(request->services));
  if (!snapshot) return;
  Result<logs::Query> query = api::log_query(*request, api::log_dirs(*std::exchange(snapshot, nullptr)));
  if (!query) return exchange.refuse(400, query.error().message);
  const auto reader = logs::Reader::open(*std::move(query));
  if (!reader) return exchange.refuse(reader.error().code == 0 ? 400 : 500, reader.error().message);
  exchange.begin(net::kJsonLines);
  send_records(exchange, **reader, request->follow);
}

void Routes::recent_events(net::Exchange& exchange) {
  const Result<api::LogRequest> request = api::parse_log_request(exchange.parameters);
  if (!request) return exchange.refuse(400, request.error().message);
  if (!request->grep.empty() || request->worker || request->stream)
    return exchange.refuse(400, "events take no grep or worker, and no stream");
  const Result<api::Period> period = api::period_of(*request);
  if (!period) return exchange.refuse(400, period.error().message);
  const auto snapshot = snapshot_or_refuse(exchange, {.all = false, .names = request->services});
  if (!snapshot) return;
  if (snapshot->logs.files) events.load_earlier(snapshot->logs.dir);
  uint64_t seen = 0;
  std::vector<logs::Record> kept = events.all(seen);
  if (const Result<> known = check_event_selection(request->services, *snapshot, kept); !known) {
    return exchange.refuse(400, known.error().message);
  }

  const auto lines = [&](std::vector<logs::Record> batch, std::optional<uint64_t> last) {
    std::erase_if(batch, [&](const logs::Record& event) {
      return !period->contains(*event.time) || !api::is_selected(request->services, event.service);
    });
    std::string text;
    for (size_t i = batch.size() - std::min<uint64_t>(last.value_or(batch.size()), batch.size());
         i < batch.size(); ++i) {
      if (!exchange.trusted) batch[i].text = redacted_message(batch[i]);
      text += logs::render_json(batch[i]) + '\n';
    }
    return text;
  };
  std::string text = lines(std::move(kept), request->lines);
  if (!request->follow) return exchange.answer(200, net::kJsonLines, text);
  exchange.begin(net::kJsonLines);
  while (exchange.write(text) && !exchange.client_gone()) {
    text = lines(events.wait_for_more(seen, kDisconnectCheckInterval), std::nullopt);
  }
}

void Routes::command(net::Exchange& exchange) {
  Result<api::Command> parsed = api::parse_command(*verb_at(exchange.path), exchange.body);
  if (!parsed) return exchange.refuse(400, parsed.error().message);
  parsed->user = sender_of(exchange);
  // Check that the supervisor responds first, so that a stuck one cannot run the command after its client
  // has been told of a failure or has left.
  if (!snapshot_or_refuse(exchange, Scope::none())) return;
  if (exchange.client_gone())
    return exchange.refuse(400, "keep the connection open until the command has begun");
  const std::shared_ptr<ReplyQueue> queue = backend.submit(*std::move(parsed));
  if (!queue) return exchange.refuse(503, kNotAnswering);
  const std::unique_ptr<ReplyQueue, decltype([](ReplyQueue* open) { open->close(); })> closer(queue.get());
  relay(exchange, *queue);
}

}  // namespace kume::server
