#include "runtime/systemd_status.h"

namespace kume::runtime {

using namespace std::chrono_literals;

void SystemdStatus::on_change() {
  if (!notifier_.is_connected()) return;
  // A shutdown that is followed by a fresh start is no stop of the unit.
  if (cluster_.is_shutting_down() && !cluster_.should_start_afresh() && !std::exchange(stopping_, true)) {
    notifier_.send("STOPPING=1");
    timer_.after(0s);
  }
  if (!timer_.armed()) timer_.after(200ms);
}

void SystemdStatus::on_started() {
  if (notifier_.is_connected()) send_status();
  notifier_.send("READY=1");
}

void SystemdStatus::send_status() {
  int ready = 0;
  int wanted = 0;
  std::string behind;
  for (const auto& [name, service] : cluster_.services().all()) {
    if (service.is_down()) continue;
    ++wanted;
    ready += service.is_ready() ? 1 : 0;
    if (!service.is_ready() && behind.size() < 100)
      behind += (behind.empty() ? "; not ready: " : ", ") + name;
  }
  const bool stopping = cluster_.is_shutting_down();
  const std::string status =
      stopping ? "stopping" : fmt::format("{} of {} services ready{}", ready, wanted, behind);
  if (status != std::exchange(status_, status)) notifier_.send("STATUS=" + status);
  // Our own timeouts bound a start, a reload and a stop, so systemd's need only catch a supervisor that
  // hangs.
  if (!cluster_.is_starting_up() && !stopping && cluster_.commands().empty()) return;
  notifier_.send("EXTEND_TIMEOUT_USEC=10000000");
  timer_.after(500ms);
}

}  // namespace kume::runtime
