#include "config/units.h"
#include "control/discretion.h"
#include "control/documents.h"
#include "control/json_writer.h"
#include "control/selection.h"
#include "logs/timestamp.h"

namespace kume::control {
namespace {

// The value made by `convert`, if there is anything to convert.
template <class T>
auto if_set(const std::optional<T>& source, auto convert) {
  return source ? std::optional(convert(*source)) : std::nullopt;
}

std::string shown(const std::string& sentence, const DurumOptions& options) {
  return options.trusted ? sentence : for_anyone(sentence);
}

void write(JsonWriter& json, const ExitView& exit, const DurumOptions& options) {
  json.open('{').field("code", exit.code).field("signal", if_set(exit.signal, config::signal_name));
  json.field("reason", shown(exit.reason, options)).field("ago_s", seconds(exit.ago));
  if (options.full) json.field("last_lines", exit.last_lines).field("hint", exit.hint);
  json.close('}');
}

void write(JsonWriter& json, const Figures& figures) {
  json.open('{').field("requests", figures.requests).field("connections", figures.connections);
  json.field("loop_lag_ms", 1000 * seconds(figures.loop_lag)).field("pool_queue", figures.pool_queue);
  json.field("busy_ms", 1000 * seconds(figures.busy)).close('}');
}

void write(JsonWriter& json, const RolloutView& rollout) {
  json.open('{').field("stage", rollout.stage).field("generation", rollout.generation);
  json.field("done", rollout.done).field("total", rollout.total).close('}');
}

template <class T>
void write_optional(JsonWriter& json, std::string_view name, const std::optional<T>& part,
                    const auto&... options) {
  json.key(name);
  if (part) {
    write(json, *part, options...);
  } else {
    json.value(std::nullopt);
  }
}

void write(JsonWriter& json, const WorkerView& worker, const Reading& reading, const DurumOptions& options) {
  json.open('{').field("slot", worker.slot).field("pid", worker.pid).field("state", worker.state);
  json.field("generation", worker.generation).field("restarts", worker.restarts);
  json.field("uptime_s", seconds(worker.uptime));
  json.field("cpu_percent", reading.cpu_percent).field("rss_bytes", reading.rss_bytes);
  write_optional(json, "last_exit", worker.last_exit, options);
  json.field("failures", worker.failures).field("retry_in_s", if_set(worker.retry_in, seconds));
  json.field("blocked", reading.figures && reading.figures->blocked());
  write_optional(json, "figures", reading.figures);
  json.close('}');
}

void write(JsonWriter& json, const ServiceView& service, const Readings& readings,
           const DurumOptions& options) {
  json.open('{').field("name", service.name).field("state", service.state).key("listen").open('[');
  for (const config::Listen& listen : service.listen) json.value(listen.address.text());
  json.close(']').key("protocols").open('[');
  for (const config::Listen& listen : service.listen) json.value(listen.http ? "http" : "tcp");
  json.close(']')
      .field("respawns", service.respawns)
      .field("queued", service.queued)
      .field("note", shown(service.note, options));
  json.field("as_configured", service.as_configured).field("ready", service.ready);
  json.field("configured", service.configured).field("wanted", service.wanted);
  json.field("stopped_by_command", service.stopped_by_command).field("oneshot", service.oneshot);
  json.field("generation", service.generation).field("next_run", if_set(service.next_run, logs::stamp));
  write_optional(json, "rollout", service.rollout);
  json.field("dropped_lines", service.dropped_file_lines).key("workers").open('[');
  for (const WorkerView& worker : service.workers) write(json, worker, readings.of(worker), options);
  json.close(']').close('}');
}

}  // namespace

std::string durum_document(const Snapshot& snapshot, const Readings& readings, const DurumOptions& options) {
  JsonWriter json;
  json.open('{')
      .key("supervisor")
      .open('{')
      .field("pid", snapshot.pid)
      .field("keeper_pid", snapshot.keeper_pid);
  json.field("version", KUME_VERSION)
      .field("uptime_s", seconds(snapshot.uptime))
      .field("state", snapshot.state);
  json.field("upgrades", snapshot.upgrades).field("events", options.events);
  if (options.full) json.field("config", snapshot.config);
  json.close('}').key("services").open('[');
  for (const ServiceView& service : snapshot.services) {
    if (chosen(options.services, service.name)) write(json, service, readings, options);
  }
  return json.close(']').close('}').line();
}

}  // namespace kume::control
