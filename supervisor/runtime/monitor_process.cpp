#include "runtime/monitor_process.h"

#include <fcntl.h>
#include <poll.h>

#include "api/wire.h"
#include "common/file.h"
#include "config/text.h"
#include "os/file_lock.h"
#include "os/unix_socket.h"
#include "runtime/process/helper_processes.h"
#include "runtime/words.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestRestartDelay = 30s;
constexpr Duration kLastAlertsTime = 7s;

Fd open_lock(const os::RuntimeDir& runtime_dir) {
  return Fd(::open((runtime_dir.path + api::kMonitorLock).c_str(), O_RDONLY | O_CLOEXEC));
}

void tell(const Fd& process, int signal) {
  if (!process) return;
  os::signal_process(process, signal);
  os::signal_process(process, SIGCONT);
}

void await_or_kill(const Fd& process, Duration timeout) {
  if (!process || os::wait_for(process.get(), POLLIN, static_cast<int>(timeout / 1ms))) return;
  os::signal_process(process, SIGKILL);
  os::wait_for(process.get(), POLLIN, 1000);
}

// Only what libc, OpenSSL and the sanitizers read, as the rest may hold the workers' secrets.
config::Environment environment_for_monitor(const HostInfo& host) {
  config::Environment given{{"KUME_CONFIG", host.runtime_dir.config}};
  for (const auto& [name, value] : host.host.environment) {
    if (name == "TZ" || name == "LD_LIBRARY_PATH" || name.starts_with("SSL_CERT_") ||
        name.starts_with("OPENSSL_") || name.ends_with("SAN_OPTIONS"))
      given[name] = value;
  }
  return given;
}

}  // namespace

MonitorProcess::MonitorProcess(EventLoop& loop, os::Spawner& spawner, SharedHost host, Listeners& listeners,
                               EventLog& log)
    : loop_(loop),
      spawner_(spawner),
      host_(std::move(host)),
      listeners_(listeners),
      log_(log),
      retry_(loop, [this] { start(); }) {}

Result<std::shared_ptr<Socket>> MonitorProcess::bind(const Address& address) {
  const os::ListenerOptions options{
      .address = address, .backlog = 1024, .mode = 0600, .uid = ::geteuid(), .gid = ::getegid()};
  const auto held = listeners_.find(address);
  if (held && held != socket_ && !held->service.empty())
    return error("{} is already in use, by the service {}", address.text(), held->service);
  if (!held && address.is_unix()) listeners_.adopt(KUME_TRY(os::Listener::open(options)));
  return listeners_.acquire(options, "");
}

Result<> MonitorProcess::configure(const server::Settings& settings) {
  if (settings.address == settings_.address && settings.monitor == settings_.monitor) return {};
  auto bound = settings.address ? bind(*settings.address) : std::shared_ptr<Socket>();
  if (!bound) return error("status.listen: {}", bound.error().message);
  settings_ = settings;
  std::shared_ptr<Socket> old = std::exchange(socket_, *std::move(bound));
  if (begun_) replace();
  // The port is free at once, although the old monitor may still have a copy of the socket.
  if (old.use_count() == 2 && !old->listener.options().inherited) old->listener.refuse();
  if (std::exchange(old, nullptr)) listeners_.close_unused();
  return {};
}

void MonitorProcess::replace() {
  begun_ = true;
  // From this moment the old one accepts no connection, so none is served with the old settings.
  ending_ =
      pid_ > 1 ? os::open_process(std::exchange(pid_, 0)) : os::lock_holder(open_lock(host_->runtime_dir));
  tell(ending_, api::kReplacedSignal);
  retry_.cancel();
  own_listener_.reset();
  delay_ = {};
  if (settings_.monitor) start();
}

void MonitorProcess::on_listener_rebound(const Address& address) {
  if (begun_ && address == settings_.address) replace();
}

void MonitorProcess::start() {
  spawned_ = Clock::now();
  if (const Result<> spawned = spawn(); !spawned) retry_later("could not start: " + spawned.error().message);
}

Result<> MonitorProcess::spawn() {
  if (!message_watch_) {
    messages_ = KUME_TRY(os::output_pipe());
    message_watch_.emplace(loop_, messages_.read.get(), EPOLLIN, [this](uint32_t) { read_messages(); });
  }
  const std::string& dir = host_->runtime_dir.path;
  if (!own_listener_) own_listener_ = KUME_TRY(os::listen_unix(dir + api::kMonitorSocket));
  const Fd input = KUME_TRY(memory_file(api::monitor_settings_json(*settings_.monitor)));
  const Fd self = os::open_process(::getpid());
  if (!self) return errno_error("cannot open a pidfd");
  os::SpawnRequest request{.program = settings_.monitor_program,
                           .arguments = {api::kMonitorProgram, dir, host_->state_dir},
                           .environment = environment_for_monitor(*host_),
                           .dir = "/",
                           .fds = {input.get(), -1, messages_.write.get(), self.get(), own_listener_.get()}};
  if (socket_) request.fds.push_back(socket_->listener.fd());
  child_ = KUME_TRY(spawner_.spawn(std::move(request)));
  pid_ = child_->pid();
  return {};
}

bool MonitorProcess::reaped(pid_t pid, int status) {
  if (pid != pid_) return false;
  pid_ = 0;
  read_messages();
  const std::optional<StartError> failure = child_->failure();
  retry_later(describe(failure ? core::Ending(*failure) : ending_from(status)).reason);
  return true;
}

void MonitorProcess::retry_later(const std::string& why) {
  if (Clock::now() - spawned_ > kLongestRestartDelay) delay_ = {};
  log_.write(logs::Level::error, logs::EventKind::monitor, "",
             fmt::format("the monitor {}; starting another", why));
  retry_.after(delay_);
  delay_ = std::clamp<Duration>(2 * delay_, 100ms, kLongestRestartDelay);
}

void MonitorProcess::read_messages() {
  char buffer[4096];
  const ssize_t size = ::read(messages_.read.get(), buffer, sizeof buffer);
  for (const std::string_view line :
       config::split({buffer, static_cast<size_t>(std::max<ssize_t>(size, 0))}, '\n')) {
    if (!line.empty()) log_.write(logs::Level::warning, logs::EventKind::monitor, "", std::string(line));
  }
}

void MonitorProcess::begin_shutdown() {
  retry_.cancel();
  if (socket_) socket_->listener.remove_path();
  const TimePoint deadline = Clock::now() + kLastAlertsTime;
  const auto wait_while = [&](const auto& condition) {
    while (ending_ && condition(os::lock_holder_pid(open_lock(host_->runtime_dir))) &&
           Clock::now() < deadline) {
      if (os::wait_for(ending_.get(), POLLIN, 5)) return;
    }
  };
  if (const pid_t pid = std::exchange(pid_, 0); pid > 1) {
    ending_ = os::open_process(pid);
    // Until it is in charge, a signal would end it before it has read the events.
    wait_while([&](pid_t holder) { return holder != pid; });
    tell(ending_, SIGTERM);
  }
  wait_while([](pid_t holder) { return holder != 0; });
  read_messages();
}

void MonitorProcess::await_end() { await_or_kill(ending_, 1s); }

void stop_leftover_monitor(const os::RuntimeDir& runtime_dir, bool starting) {
  const Fd process = os::lock_holder(open_lock(runtime_dir));
  tell(process, starting ? api::kReplacedSignal : SIGTERM);
  await_or_kill(process, starting ? 2s : kLastAlertsTime);
}

}  // namespace kume::runtime
