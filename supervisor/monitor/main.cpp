#include <malloc.h>
#include <poll.h>
#include <sys/stat.h>

#include <thread>

#include "api/wire.h"
#include "common/file.h"
#include "common/log.h"
#include "monitor/http.h"
#include "monitor/routes.h"
#include "monitor/start_up.h"
#include "os/self.h"

// The monitor: serves `status.listen`, records the history and sends alerts. See api/monitor.h.
namespace kume::monitor {
namespace {

using namespace std::chrono_literals;

// It is never destroyed, since its threads run until the process ends.
class Monitor {
 public:
  Monitor(std::string runtime_dir, api::MonitorSettings settings, bool has_files)
      : runtime_dir_(std::move(runtime_dir)), settings_(std::move(settings)), has_files_(has_files) {}

  Result<> start() {
    KUME_TRY(alerts_.open(settings_.notify, has_files_ ? "alerts.json" : ""));
    from_supervisor_.serve_with(KUME_TRY(http_service(
        [this](net::Exchange& each) { routes_.handle_supervisor(each); }, routes_.ending, "", "")));
    from_clients_.serve_with(
        KUME_TRY(http_service([this](net::Exchange& each) { routes_.handle_client(each); }, routes_.ending,
                              settings_.tls_cert, settings_.tls_key)));
    // Before any thread starts, as each has capabilities of its own.
    KUME_TRY(drop_privileges(settings_));
    KUME_TRY(alerts_.start());
    return observer_.start();
  }

  // Until it is told to end. True if another monitor takes over.
  bool serve(const Fd& signals) {
    pollfd waits[] = {{signals.get(), POLLIN},
                      {api::kSupervisorPidfd, POLLIN},
                      {api::kMonitorListener, POLLIN},
                      {has_status_listener() ? api::kStatusListener : -1, POLLIN}};
    auto& [signal, supervisor, own, status] = waits;
    while (true) {
      ::poll(waits, std::size(waits), supervisor.fd < 0 ? 1000 : -1);
      const int number = signal.revents != 0 ? os::next_signal(signals).number : 0;
      if (number == api::kReplacedSignal || number == SIGTERM || number == SIGINT)
        return number == api::kReplacedSignal;
      if (supervisor.revents != 0 && !observer_.loss().empty()) supervisor.fd = -1;
      // No later supervisor could find us to end us.
      if (supervisor.fd < 0 && !path_exists(runtime_dir_ + api::kMonitorLock)) return false;
      if ((own.revents != 0 && !from_supervisor_.accept(own.fd, false)) ||
          (status.revents != 0 && !from_clients_.accept(status.fd, false)))
        std::this_thread::sleep_for(50ms);
    }
  }

  void shut_down(bool replaced, Fd lock) {
    routes_.ending = true;
    if (has_status_listener()) ::close(api::kStatusListener);
    ::close(api::kMonitorListener);
    const TimePoint began = Clock::now();
    if (!replaced) observer_.catch_up();
    alerts_.close(began + (replaced ? 1s : 5s));
    history_.close();
    lock.reset();
    // Commands get their answers, and other clients a moment.
    while (routes_.commands > 0 || (!from_clients_.empty() && Clock::now() < began + (replaced ? 1s : 100ms)))
      std::this_thread::sleep_for(5ms);
    std::this_thread::sleep_for(from_clients_.empty() ? 0ms : 20ms);
  }

 private:
  bool has_status_listener() const { return !settings_.token.empty(); }

  const std::string runtime_dir_;
  const api::MonitorSettings settings_;
  const bool has_files_;
  const Link link_{runtime_dir_, settings_.key, api::kSupervisorPidfd};
  History history_{has_files_ ? "history.db" : ""};
  Alerts alerts_;
  Observer observer_{link_, history_, alerts_};
  Routes routes_{settings_, link_, observer_, history_, alerts_};
  net::Connections from_supervisor_;
  net::Connections from_clients_;
};

Result<> run(const std::string& runtime_dir, const std::string& state_dir) {
  const Fd signals = KUME_TRY(os::take_signals());
  const std::string json = KUME_TRY(read_file("/proc/self/fd/0", size_t{16} << 20));
  api::MonitorSettings settings = KUME_TRY(api::parse_monitor_settings(json));
  ::dup2(STDOUT_FILENO, STDIN_FILENO);  // /dev/null, in place of the secrets
  Fd lock = KUME_TRY(replace_previous_monitor(runtime_dir, signals));
  if (!lock) return {};
  const Result<> entered = enter_data_dir(state_dir, settings);
  if (!entered) log_line("the history and unsent alerts are kept in memory only: " + entered.error().message);
  static auto* const monitor = new Monitor(runtime_dir, std::move(settings), static_cast<bool>(entered));
  KUME_TRY(monitor->start());
  const bool replaced = monitor->serve(signals);
  monitor->shut_down(replaced, std::move(lock));
  return {};
}

}  // namespace
}  // namespace kume::monitor

int main(int argc, char** argv) {
  if (argc != 3) {
    kume::log_line("kume-monitor is started by the supervisor, when status.listen or notify is set");
    return 2;
  }
  ::umask(077);
  ::mallopt(M_ARENA_MAX, 1);  // or each connection's thread would keep memory of its own
  const kume::Result<> ran = kume::monitor::run(argv[1], argv[2]);
  if (!ran) kume::log_line("the monitor cannot run: " + ran.error().message);
  ::_exit(ran ? 0 : 1);  // other threads still use what destructors would take away
}
