#include "keeper/keeper.h"

#include <poll.h>
#include <sys/prctl.h>

#include <csignal>
#include <list>

#include "common/environment.h"
#include "keeper/record_store.h"
#include "os/notify_socket.h"
#include "os/pid_table.h"
#include "os/runtime_dir.h"
#include "os/self.h"
#include "os/unix_socket.h"

namespace kume::keeper {
namespace {

using namespace std::chrono_literals;
using Type = Message::Type;

struct Connection {
  Connection(EventLoop& loop, Fd socket, std::function<void()> handle)
      : channel(std::move(socket)),
        watch(loop, channel.fd(), EPOLLIN, [this, handle = std::move(handle)](uint32_t) {
          flush();
          handle();
        }) {}

  void flush() {
    channel.flush();
    watch.change(channel.has_backlog() ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }

  Channel channel;
  Watch watch;
};

class Keeper {
 public:
  Keeper(os::RuntimeDir runtime_dir, Fd signals)
      : runtime_dir_(std::move(runtime_dir)),
        signals_(std::move(signals)),
        signal_watch_(loop_, signals_.get(), EPOLLIN,
                      [this](uint32_t) { done_ = done_ || os::next_signal(signals_).number == SIGTERM; }),
        supervisor_(std::make_unique<Connection>(loop_, Fd(3), [this] { hear_supervisor(); })) {}

  int run() {
    while (!done_) {
      loop_.run_once();
      // Only after activity, so that an idle keeper sleeps.
      if (!std::exchange(just_counted_, false) && !count_timer_.armed()) count_timer_.after(500ms);
    }
    if (store_.capture() != nullptr) store_.capture()->flush();
    return status_;
  }

 private:
  void hear_supervisor() {
    while (auto message = supervisor_->channel.receive()) obey(std::move(*message));
    if (!supervisor_->channel.is_broken()) return supervisor_->flush();
    supervisor_.reset();
    // One that never got the whole state has nothing to keep.
    done_ = done_ || store_.capture() == nullptr;
    if (!done_) stand_in();
  }

  void obey(Message message) {
    if (message.type == Type::activate) {
      const auto activated = activate(message.fds);
      if (activated) return;
      fmt::print(stderr, "{}: {}\n", kProgramName, activated.error().message);
      status_ = 1;
      done_ = true;
    } else if (message.type == Type::quit) {
      done_ = true;
    } else if (message.type != Type::last_lines) {
      store_.apply(std::move(message));
    } else if (store_.capture() != nullptr) {
      const auto lines = store_.capture()->last_lines(whole_number(message.key).value_or(0));
      supervisor_->channel.send(Type::last_lines, message.key, encode(lines));
    }
  }

  // Holding the runtime directory's lock until now keeps any new supervisor from finding two keepers, or
  // none.
  Result<> activate(const std::vector<Fd>& predecessors) {
    for (const Fd& predecessor : predecessors) {
      for (const int signal : {SIGTERM, SIGKILL}) {
        os::signal_process(predecessor, signal);
        os::signal_process(predecessor, SIGCONT);
        if (os::wait_for(predecessor.get(), POLLIN, 5000)) break;
      }
    }
    listener_ = KUME_TRY(os::listen_unix(runtime_dir_.keeper_socket()));
    listener_watch_.emplace(loop_, listener_.get(), EPOLLIN, [this](uint32_t) { admit(); });
    inherited_.reset();
    lock_.reset();
    return store_.start_capture(loop_);
  }

  // Does the little of the supervisor's work that cannot wait.
  void stand_in() {
    auto pid_table = os::PidTable::open(runtime_dir_.pid_table());
    for (Process& process : store_.processes()) {
      if (process.pid == 0 && pid_table) {
        for (const os::PidTable::Entry* entry : pid_table->entries()) {
          if (entry->id == process.id) process.pid = entry->pid;
        }
        store_.update(process);
      }
      const auto& fds = store_.records().at(process_key(process.id)).fds;
      if (fds.size() >= 3) watch_notifications(process, fds[2].get());
      if (process.has_second_notify) watch_notifications(process, fds.back().get());
    }
  }

  // A full socket would block a worker that feeds its watchdog.
  void watch_notifications(Process process, int socket) {
    notify_watches_.emplace_back(loop_, socket, EPOLLIN, [this, process, socket](uint32_t) mutable {
      os::read_notifications(socket, process.pid, process.uid, [&](const os::Notification& notification) {
        if (notification.says("READY=1") && !std::exchange(process.said_ready, true)) store_.update(process);
      });
    });
  }

  void admit() {
    Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const uid_t user = os::peer_credentials(socket.get()).uid;
    if (!socket || (user != 0 && user != ::geteuid())) return;
    const int key = socket.get();
    callers_.try_emplace(key, loop_, std::move(socket), [this, key] { hear_caller(key); });
  }

  void hear_caller(int key) {
    Connection& caller = callers_.at(key);
    const auto message = caller.channel.receive();
    const bool asks = message && message->type == Type::hand_over;
    if (asks && supervisor_) hear_supervisor();  // its last messages may be unread
    if (asks && !supervisor_ && !heir_) {
      heir_ = key;
      hand_over(caller);
    } else if (message || caller.channel.is_broken()) {
      callers_.erase(key);
      if (heir_ != key) return;
      heir_.reset();
      stand_in();
    }
  }

  // This keeper carries on until the heir's own one replaces it, so the heir may die at any point.
  void hand_over(Connection& heir) {
    notify_watches_.clear();
    for (const auto& [key, record] : store_.records()) {
      std::vector<int> fds;
      fds.reserve(record.fds.size());
      for (const Fd& fd : record.fds) fds.push_back(fd.get());
      heir.channel.send(Type::put, key, record.value, fds);
      if (!fds.empty() && !heir.channel.flush_within(2s)) break;
    }
    const Fd self = os::open_process(::getpid());
    if (!heir.channel.has_backlog() || heir.channel.flush_within(2s))
      heir.channel.send(Type::commit, {}, {}, std::array{self.get()});
    heir.flush();
  }

  void report_dropped() {
    just_counted_ = true;
    if (!supervisor_ || store_.capture() == nullptr || supervisor_->channel.has_backlog()) return;
    DroppedLines counts;
    for (const auto& [service, lines] : store_.capture()->dropped()) {
      if (lines.file + lines.console > 0) counts[service] = {lines.file, lines.console};
    }
    std::string text = encode(counts);
    if (text == std::exchange(reported_, text)) return;
    supervisor_->channel.send(Type::dropped, {}, text);
    supervisor_->flush();
  }

  os::RuntimeDir runtime_dir_;
  Fd lock_{4};
  Fd inherited_{5};  // or the last keeper would stand in again, and take a READY=1 to its end
  EventLoop loop_;
  RecordStore store_;
  Fd signals_;
  Watch signal_watch_;
  std::unique_ptr<Connection> supervisor_;
  Fd listener_;
  std::optional<Watch> listener_watch_;
  std::map<int, Connection> callers_;
  std::optional<int> heir_;
  std::list<Watch> notify_watches_;
  Timer count_timer_{loop_, [this] { report_dropped(); }};
  bool just_counted_ = false;
  std::string reported_ = "{}";
  bool done_ = false;
  int status_ = 0;
};

}  // namespace

int run(const std::string& runtime_dir) {
  ::prctl(PR_SET_NAME, kProgramName);
  auto signals = os::take_signals();
  if (!signals) return 1;
  Keeper keeper({.path = runtime_dir}, *std::move(signals));
  // A console thread may be stuck in a write, so nothing is torn down.
  ::_exit(keeper.run());
}

}  // namespace kume::keeper
