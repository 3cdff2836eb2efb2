#include "control/api.h"

#include <algorithm>
#include <thread>

#include "control/discretion.h"
#include "control/documents.h"
#include "control/log_request.h"
#include "control/selection.h"
#include "control/wire.h"

namespace kume::control {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";
constexpr const char* kNotAnswering = "the supervisor is not answering: it is ending, upgrading or stuck";
constexpr std::chrono::seconds kLookForClient{1};  // while there is nothing to send it

std::optional<Command::Verb> verb_at(std::string_view path) {
  return path.starts_with("/api/") ? find_verb(path.substr(5)) : std::nullopt;
}

std::vector<std::string> globs_in(const Exchange& exchange) {
  std::vector<std::string> globs;
  for (const auto& [name, value] : exchange.parameters) {
    if (name == "service") globs.push_back(value);
  }
  return globs;
}

std::vector<std::string> names_in(const Snapshot& snapshot) {
  std::vector<std::string> names;
  names.reserve(snapshot.services.size());
  for (const ServiceView& service : snapshot.services) names.push_back(service.name);
  return names;
}

// A service that has been removed is known by its events.
Result<> check_event_choice(std::vector<std::string> globs, const Snapshot& snapshot,
                            const std::vector<logs::Event>& events) {
  std::erase_if(globs, [&](const std::string& glob) {
    return std::ranges::any_of(events,
                               [&](const logs::Event& event) { return matches(glob, event.service); });
  });
  return check_choice(globs, names_in(snapshot));
}

void send_page(Exchange& exchange, int status) {
  const std::string nonce = random_word();
  exchange.set_header(
      "Content-Security-Policy",
      fmt::format("default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src data:; "
                  "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
                  nonce));
  exchange.set_header("Referrer-Policy", "no-referrer");
  exchange.answer(status, "text/html; charset=utf-8", dashboard_page(nonce));
}

void send_records(Exchange& exchange, logs::Reader& reader, bool follow) {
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

// Sends progress as it comes, if that was asked for, and then the outcome.
void relay(Exchange& exchange, Mailbox& mailbox) {
  const bool streamed = exchange.header("Accept").value_or("").find(kJsonLines) != std::string::npos;
  if (streamed) exchange.begin(kJsonLines);
  while (!exchange.client_gone()) {
    const Mailbox::Mail mail = mailbox.collect(kLookForClient);
    std::string lines;
    for (const std::string& line : mail.progress) lines += progress_json(line);
    if (streamed) exchange.write(mail.outcome ? lines + outcome_json(*mail.outcome) : lines);
    if (!mail.outcome) continue;
    const int status = mail.outcome->status;
    if (!streamed)
      exchange.answer(status == 0 ? 200 : (status == 2 ? 400 : 409), kJson, outcome_json(*mail.outcome));
    return;
  }
}

}  // namespace

void Api::handle(Exchange& exchange, const Guard& guard) {
  struct Route {
    std::string_view path;
    Clearance needs;
    void (Api::*serve)(Exchange&);
    const char* method = "GET";
  };
  static constexpr Route kRoutes[] = {
      {"/healthz", Clearance::anyone, &Api::health},
      {"/readyz", Clearance::anyone, &Api::health},
      {"/", Clearance::viewer, &Api::page},
      {"/durum", Clearance::viewer, &Api::durum},
      {"/metrics", Clearance::viewer, &Api::metrics},
      {"/api/events", Clearance::viewer, &Api::recent},
      {"/api/status", Clearance::trusted, &Api::durum},
      {"/api/logs", Clearance::trusted, &Api::log},
      {"/api/log-dirs", Clearance::trusted, &Api::places},
      {"/api/dashboard", Clearance::trusted, &Api::link},
  };
  Route route{"", Clearance::viewer, nullptr};
  if (verb_at(exchange.path)) route = {"", Clearance::trusted, &Api::command, "POST"};
  for (const Route& each : kRoutes) {
    if (each.path == exchange.path) route = each;
  }

  if (const std::optional<Refusal> refusal = guard(route.needs)) {
    if (refusal->status != 401) return exchange.refuse(refusal->status, refusal->why);
    exchange.set_header("WWW-Authenticate", "Bearer");
    // A link's token follows its `#`, which only the page's script can see.
    const bool browser = exchange.header("Accept").value_or("").starts_with("text/html");
    return exchange.path == "/" && browser ? send_page(exchange, 401) : exchange.refuse(401, refusal->why);
  }
  if (route.serve == nullptr) return exchange.refuse(404, "there is nothing at this path");
  if (exchange.method != route.method) {
    exchange.set_header("Allow", route.method);
    return exchange.refuse(405, fmt::format("use {} here", route.method));
  }
  exchange.trusted = !guard(Clearance::trusted);
  if (route.needs == Clearance::trusted) exchange.favour();
  (this->*route.serve)(exchange);
}

void Api::set_link(Result<std::string> link) {
  const std::lock_guard lock(link_mutex_);
  link_ = std::move(link);
}

std::shared_ptr<const Snapshot> Api::snapshot_or_refuse(Exchange& exchange, const Scope& scope) {
  auto snapshot = gateway.snapshot(scope);
  if (!snapshot) exchange.refuse(503, kNotAnswering);
  return snapshot;
}

void Api::page(Exchange& exchange) { send_page(exchange, 200); }

// Anyone may ask, so the answer names no service.
void Api::health(Exchange& exchange) {
  const bool readiness = exchange.path == "/readyz";
  const auto snapshot = snapshot_or_refuse(exchange, {.all = readiness});
  if (!snapshot) return;
  const bool ready =
      snapshot->state == "running" && std::ranges::all_of(snapshot->services, &ServiceView::ready);
  if (readiness && !ready) return exchange.answer(503, kText, "not ready\n");
  exchange.answer(200, kText, "ok\n");
}

void Api::durum(Exchange& exchange) {
  const DurumOptions options{.services = globs_in(exchange),
                             .trusted = exchange.trusted,
                             .full = exchange.path != "/durum",
                             .events = events.count()};
  const auto snapshot = snapshot_or_refuse(exchange, Scope::of(options.services));
  if (!snapshot) return;
  if (const Result<> known = check_choice(options.services, names_in(*snapshot)); !known) {
    return exchange.refuse(404, known.error().message);
  }
  exchange.answer(200, kJson, durum_document(*snapshot, meter_.read(*snapshot, options.services), options));
}

void Api::metrics(Exchange& exchange) {
  if (const auto snapshot = snapshot_or_refuse(exchange, {.all = true})) {
    exchange.answer(200, "text/plain; version=0.0.4; charset=utf-8",
                    metrics_document(*snapshot, meter_.read(*snapshot)));
  }
}

void Api::link(Exchange& exchange) {
  gateway.snapshot(Scope::none());  // lets a supervisor that is starting finish its configuration
  std::unique_lock lock(link_mutex_);
  const Result<std::string> url = link_;
  lock.unlock();
  if (!url) return exchange.refuse(404, url.error().message);
  exchange.answer(200, kJson, JsonWriter().open('{').field("url", *url).close('}').line());
}

// A glob that matches nothing may be a removed service's, which the client will look for among all places.
void Api::places(Exchange& exchange) {
  const std::vector<std::string> globs = globs_in(exchange);
  const auto snapshot = snapshot_or_refuse(exchange, Scope::of(globs));
  if (!snapshot) return;
  std::vector<LogPlace> found = log_places(*snapshot);
  if (check_choice(globs, names_in(*snapshot))) {
    std::erase_if(
        found, [&](const LogPlace& each) { return !each.service.empty() && !chosen(globs, each.service); });
  }
  exchange.answer(200, kJson, log_places_json(found));
}

void Api::log(Exchange& exchange) {
  const Result<LogRequest> request = parse_log_request(exchange.parameters);
  if (!request) return exchange.refuse(400, request.error().message);
  auto snapshot = snapshot_or_refuse(exchange, Scope::of(request->services));
  if (!snapshot) return;
  Result<logs::Query> query = log_query(*request, log_places(*std::exchange(snapshot, nullptr)));
  if (!query) return exchange.refuse(400, query.error().message);
  const auto reader = logs::Reader::open(*std::move(query));
  if (!reader) return exchange.refuse(reader.error().code == 0 ? 400 : 500, reader.error().message);
  exchange.begin(kJsonLines);
  send_records(exchange, **reader, request->follow);
}

void Api::recent(Exchange& exchange) {
  const Result<LogRequest> request = parse_log_request(exchange.parameters);
  if (!request) return exchange.refuse(400, request.error().message);
  if (!request->grep.empty() || request->worker) return exchange.refuse(400, "events take no grep or worker");
  const auto since =
      request->since.empty() ? WallTime{} : logs::parse_since(request->since, WallClock::now());
  if (!since) return exchange.refuse(400, since.error().message);
  const auto snapshot = snapshot_or_refuse(exchange, {.all = false, .names = request->services});
  if (!snapshot) return;
  if (snapshot->logs.files) events.recall(snapshot->logs.dir);
  uint64_t seen = 0;
  std::vector<logs::Event> kept = events.all(seen);
  if (const Result<> known = check_event_choice(request->services, *snapshot, kept); !known) {
    return exchange.refuse(400, known.error().message);
  }

  const auto lines = [&](std::vector<logs::Event> batch, std::optional<uint64_t> last) {
    std::erase_if(batch, [&](const logs::Event& event) {
      return event.time < *since || !chosen(request->services, event.service);
    });
    std::string text;
    for (size_t i = batch.size() - std::min<uint64_t>(last.value_or(batch.size()), batch.size());
         i < batch.size(); ++i) {
      text += logs::to_json(exchange.trusted ? batch[i] : for_anyone(batch[i])) + '\n';
    }
    return text;
  };
  std::string text = lines(std::move(kept), request->lines);
  if (!request->follow) return exchange.answer(200, kJsonLines, text);
  exchange.begin(kJsonLines);
  while (exchange.write(text) && !exchange.client_gone()) {
    text = lines(events.wait_for_more(seen, kLookForClient), std::nullopt);
  }
}

void Api::command(Exchange& exchange) {
  Result<Command> parsed = parse_command(*verb_at(exchange.path), exchange.body);
  if (!parsed) return exchange.refuse(400, parsed.error().message);
  // A supervisor that is stuck takes no command: its client is told that it failed, or has given up.
  if (!snapshot_or_refuse(exchange, Scope::none())) return;
  if (exchange.client_gone())
    return exchange.refuse(400, "keep the connection open until the command has begun");
  const std::shared_ptr<Mailbox> mailbox = gateway.submit(*std::move(parsed));
  if (!mailbox) return exchange.refuse(503, kNotAnswering);
  const std::unique_ptr<Mailbox, decltype([](Mailbox* open) { open->close(); })> closer(mailbox.get());
  relay(exchange, *mailbox);
}

}  // namespace kume::control
