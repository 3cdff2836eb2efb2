#include "server/redact.h"

#include "logs/words.h"

namespace kume::server {

void redact(api::Status& status) {
  for (api::ServiceStatus& service : status.services) {
    service.note = service.public_note;
    if (service.release) {
      service.release->dir.clear();
      service.release->name.erase(0, service.release->name.rfind('/') + 1);
    }
    for (api::WorkerStatus& worker : service.workers) {
      if (worker.last_exit) worker.last_exit->reason = worker.last_exit->public_reason;
    }
  }
}

std::string redacted_message(const logs::Record& event) {
  if (event.public_message) return *event.public_message;
  using enum logs::EventKind;
  constexpr const char* kDetails = "`supervisor events` has the details";
  constexpr logs::EventKind kMayQuote[] = {crash,       crash_loop,  gave_up,   ended,     rollout_failed,
                                           hook,        unhealthy,   config,    state_dir, log_failed,
                                           log_dropped, certificate, probation, rollback,  monitor};
  const auto kind = logs::from_word<logs::EventKind>(logs::kEventKindNames, event.kind);
  if (!kind) return kDetails;  // only another version writes it
  if (kind == hint) return fmt::format("has a worker that needs attention; {}", kDetails);
  if (kind == watch) return fmt::format("has news of its watched files; {}", kDetails);
  const bool supervisor_error = event.service.empty() && event.level == logs::Level::error;
  if (!supervisor_error && std::ranges::count(kMayQuote, *kind) == 0) return event.text;
  return fmt::format("had an {} ({}); {}", event.level == logs::Level::info ? "event" : "error", event.kind,
                     kDetails);
}

}  // namespace kume::server
