#include "monitor/routes.h"

#include "api/wire.h"
#include "monitor/access.h"
#include "monitor/history_routes.h"
#include "server/routes.h"

namespace kume::monitor {

void Routes::handle_client(net::Exchange& exchange) {
  const auto guard = [&](server::AccessLevel needed) { return check_access(settings, exchange, needed); };
  if (server::Routes::admit(exchange, guard) == nullptr || answer_own(exchange)) return;
  exchange.path == "/" ? server::send_page(exchange, 200) : pass_on(exchange);
}

void Routes::handle_supervisor(net::Exchange& exchange) {
  exchange.trusted = true;
  if (!answer_own(exchange)) exchange.refuse(404, "there is nothing at this path");
}

bool Routes::answer_own(net::Exchange& exchange) {
  if (exchange.path == server::kHistoryPath) {
    send_history(exchange, history, [&](const std::string& name) { return observer.knows_service(name); });
  } else if (exchange.path == server::kHistoryEventsPath) {
    send_past_events(exchange, history);
  } else if (exchange.path != server::kTestAlertPath) {
    return false;
  } else if (exchange.accepts_json_lines()) {
    exchange.begin(net::kJsonLines);
    exchange.write(api::outcome_json(alerts.send_test()));
  } else {
    server::send_outcome(exchange, alerts.send_test());
  }
  return true;
}

void Routes::pass_on(net::Exchange& exchange) {
  if (const std::string loss = observer.loss(); !loss.empty()) return answer_for_lost(exchange, loss);
  // A command may be the reload or upgrade that replaces this monitor, and still gets its answer.
  const bool command = exchange.method == "POST";
  commands += command ? 1 : 0;
  const std::unique_ptr<Routes, decltype([](Routes* routes) { --routes->commands; })> counted(
      command ? this : nullptr);
  if (link.forward(exchange)) return;
  const std::string loss = observer.loss();
  loss.empty() ? exchange.refuse(503, server::kNotAnswering) : answer_for_lost(exchange, loss);
}

void Routes::answer_for_lost(net::Exchange& exchange, const std::string& loss) {
  const bool wants_status = exchange.path == "/durum" || exchange.path == "/api/status";
  std::optional<api::Status> status = wants_status ? observer.last_known() : std::nullopt;
  if (!status) return exchange.refuse(503, loss);
  if (server::narrow_or_refuse(exchange, *status))
    exchange.answer(200, net::kJson, api::status_json(*status, exchange.path != "/durum"));
}

}  // namespace kume::monitor
