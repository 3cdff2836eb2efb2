#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <csignal>

#include "api/wire.h"
#include "cli/actions.h"
#include "cli/output.h"
#include "cli/raw_terminal.h"
#include "cli/remote.h"
#include "common/environment.h"
#include "keeper/channel.h"
#include "os/self.h"
#include "os/unix_socket.h"

namespace kume::cli {
namespace {

using api::ClientResult;
using Type = keeper::Message::Type;

constexpr char kDetachKey = '\x1d';  // Ctrl-]
constexpr std::chrono::milliseconds kRetry{100};

struct AttachTarget {
  std::string service;
  int slot = 0;
};

ClientResult<api::ServiceStatus> look_up(const api::Client& client, const std::string& name) {
  api::Status status = KUME_TRY(client.status("/api/status?service=" + api::query_value(name)));
  if (status.services.size() == 1) return std::move(status.services.front());
  return api::bad_request(
      error("\"{}\" matches {} services; attach takes one", name, status.services.size()));
}

bool will_have_worker(const api::ServiceStatus& service, int slot) {
  using enum api::ServiceState;
  return service.tty && slot < service.wanted && service.state != stopped && service.state != stopping &&
         service.state != done && service.state != failed;
}

ClientResult<AttachTarget> choose(const api::Client& client, const Arguments& arguments) {
  const api::ServiceStatus service = KUME_TRY(look_up(client, arguments.operands[0]));
  if (!service.tty)
    return error("{} has no terminal; give it `tty: true` and reload, or use `run --tty`", service.name);
  if (!will_have_worker(service, 0)) return error("{} is not running", service.name);
  const auto slot = arguments.worker.empty() && service.wanted == 1 ? 0 : whole_number(arguments.worker);
  if (slot && *slot < static_cast<uint64_t>(service.wanted))
    return AttachTarget{service.name, static_cast<int>(*slot)};
  return api::bad_request(
      error("choose a worker of {} with --worker, from 0 to {}", service.name, service.wanted - 1));
}

// Carries keys to the keeper, and a slot's output back.
class SlotRelay {
 public:
  SlotRelay(const termios& saved, Fd signals) : terminal_(saved), signals_(std::move(signals)) {}

  void connect(const os::RuntimeDir& runtime_dir, const AttachTarget& target) {
    Result<Fd> socket = os::connect_unix(runtime_dir.attach_socket());
    if (!socket) return;
    channel_.emplace(*std::move(socket)).send(Type::choose, target.service, std::to_string(target.slot));
    send_size();
  }

  // Goes on while there is a connection, and at least for a moment. False once the user has detached.
  bool run() {
    for (const TimePoint retry = Clock::now() + kRetry; channel_ || Clock::now() < retry;) {
      if (channel_) channel_->flush();
      const short wanted = channel_ && channel_->has_backlog() ? POLLIN | POLLOUT : POLLIN;
      pollfd waits[] = {{STDIN_FILENO, POLLIN, 0},
                        {signals_.get(), POLLIN, 0},
                        {channel_ ? channel_->fd() : -1, wanted, 0}};
      ::poll(waits, std::size(waits), channel_ ? -1 : static_cast<int>(kRetry.count()));
      while (const int signal = os::next_signal(signals_).number) {
        if (signal != SIGWINCH) return false;
        send_size();
      }
      if (waits[0].revents != 0 && !send_keys()) return false;
      if (waits[2].revents != 0) receive();
    }
    return true;
  }

 private:
  void send_size() {
    winsize size{};
    if (channel_ && ::ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
      channel_->send(Type::resize, {}, {reinterpret_cast<const char*>(&size), sizeof size});
  }

  bool send_keys() {
    char buffer[4096];
    const std::string_view keys(buffer, std::max<ssize_t>(::read(STDIN_FILENO, buffer, sizeof buffer), 0));
    const size_t detach = keys.find(kDetachKey);
    if (channel_) {
      channel_->send(Type::bytes, {}, keys.substr(0, detach));
      channel_->flush();
    }
    return !keys.empty() && detach == keys.npos;
  }

  // During a flood it breaks off for a key or a signal, but only if poll will bring it back.
  void receive() {
    while (const auto message = channel_->receive()) {
      terminal_.show(message->value);
      const bool urgent = os::wait_for(STDIN_FILENO, POLLIN, 0) || os::wait_for(signals_.get(), POLLIN, 0);
      if (urgent && os::wait_for(channel_->fd(), POLLIN, 0)) return;
    }
    if (channel_->is_broken()) channel_.reset();
  }

  RawTerminal terminal_;
  Fd signals_;
  std::optional<keeper::Channel> channel_;
};

// Gives why it ended. A connection ends with the slot's last worker and with the keeper, and is made again.
ClientResult<std::string> stay_attached(const Arguments& arguments) {
  const api::Client client = KUME_TRY(find_supervisor(arguments));
  const AttachTarget target = KUME_TRY(choose(client, arguments));
  termios saved{};
  if (::tcgetattr(STDIN_FILENO, &saved) != 0)
    return api::bad_request(error("attach needs a terminal; `logs -f` shows the output without one"));
  print_stderr(fmt::format("attached to {}.{}; Ctrl-] detaches", target.service, target.slot));
  SlotRelay relay(saved, KUME_TRY(os::read_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH})));
  do {
    relay.connect(client.runtime_dir(), target);
    if (!relay.run()) return fmt::format("detached; {} goes on running", target.service);
    if (os::presence(client.runtime_dir()) == os::Presence::none)
      return std::string("the supervisor has ended");
  } while (will_have_worker(KUME_TRY(look_up(client, target.service)), target.slot));
  return fmt::format("{}.{} has ended", target.service, target.slot);
}

}  // namespace

ExitStatus attach(const Arguments& arguments) {
  const ClientResult<std::string> ended = stay_attached(arguments);
  if (!ended) return fail(ended.error());
  print_stderr(*ended);
  return ExitStatus::ok;
}

}  // namespace kume::cli
