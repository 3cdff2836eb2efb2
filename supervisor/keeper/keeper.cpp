#include "keeper/keeper.h"

#include <poll.h>
#include <sys/prctl.h>

#include <csignal>
#include <list>

#include "common/environment.h"
#include "common/file.h"
#include "common/log.h"
#include "keeper/attachments.h"
#include "keeper/connection.h"
#include "keeper/record_store.h"
#include "os/message_reader.h"
#include "os/notify_socket.h"
#include "os/pid_table.h"
#include "os/runtime_dir.h"
#include "os/sandbox.h"
#include "os/self.h"
#include "os/unix_socket.h"

namespace kume::keeper {
namespace {

using namespace std::chrono_literals;
using Type = Message::Type;

class Keeper {
 public:
  Keeper(os::RuntimeDir runtime_dir, Fd signals)
      : runtime_dir_(std::move(runtime_dir)),
        signals_(std::move(signals)),
        signal_watch_(loop_, signals_.get(), EPOLLIN,
                      [this](uint32_t) { done_ = done_ || os::next_signal(signals_).number == SIGTERM; }),
        supervisor_(std::make_unique<Connection>(loop_, Fd(3), [this] { read_supervisor(); })) {}

  int run() {
    while (!done_) {
      loop_.run_once();
      // Only after activity, so that an idle keeper sleeps.
      if (!std::exchange(just_reported_, false) && !report_timer_.armed()) report_timer_.after(500ms);
    }
    if (store_.capture() != nullptr) store_.capture()->flush();
    return status_;
  }

 private:
  void read_supervisor() {
    while (auto message = supervisor_->channel.receive()) dispatch(std::move(*message));
    if (!supervisor_->channel.is_broken()) return supervisor_->flush();
    supervisor_.reset();
    // One that never got the whole state has nothing to keep.
    done_ = done_ || store_.capture() == nullptr;
    if (!done_) begin_unsupervised();
  }

  void dispatch(Message message) {
    if (message.type == Type::activate) {
      const auto activated = activate(message.fds);
      if (activated) return;
      log_line(fmt::format("{}: {}", kProgramName, activated.error().message));
      status_ = 1;
      done_ = true;
    } else if (message.type == Type::listen) {
      if (const auto listening = listen(); !listening)
        log_line(fmt::format("{}: {}", kProgramName, listening.error().message));
    } else if (message.type == Type::quit) {
      done_ = true;
    } else if (message.type == Type::attach) {
      attachments_.add(std::move(message.fds["connection"]));
    } else if (message.type != Type::last_lines) {
      const bool commits = message.type == Type::commit;
      store_.apply(std::move(message));
      if (commits) attachments_.refresh();
    } else if (store_.capture() != nullptr) {
      const auto lines = store_.capture()->last_lines(whole_number(message.key).value_or(0));
      supervisor_->channel.send(Type::last_lines, message.key, encode(lines));
    }
  }

  // Holding the runtime directory's lock until now keeps any new supervisor from finding two keepers, or
  // none.
  Result<> activate(const os::NamedFds& predecessors) {
    for (const auto& [name, predecessor] : predecessors) {
      for (const int signal : {SIGTERM, SIGKILL}) {
        os::signal_process(predecessor, signal);
        os::signal_process(predecessor, SIGCONT);
        if (os::wait_for(predecessor.get(), POLLIN, 5000)) break;
      }
    }
    KUME_TRY(listen());
    inherited_.reset();
    lock_.reset();
    return store_.start_capture(loop_);
  }

  Result<> listen() {
    Fd listener = KUME_TRY(os::listen_unix(runtime_dir_.keeper_socket()));
    listener_watch_.emplace(loop_, listener.get(), EPOLLIN, [this](uint32_t) { accept_caller(); });
    listener_ = std::move(listener);
    return {};
  }

  // Takes on the little of the supervisor's work that cannot wait for the next one.
  void begin_unsupervised() {
    restore_runtime_dir();
    auto pid_table = os::PidTable::open(runtime_dir_.pid_table());
    for (Process& process : store_.processes()) {
      if (process.pid == 0 && pid_table) {
        for (const os::PidTable::Entry* entry : pid_table->entries()) {
          if (entry->id == process.id) process.pid = entry->pid;
        }
        store_.update(process_key(process.id), encode(process));
      }
      const auto sockets = store_.records().find(notify_key(process.id));
      if (sockets == store_.records().end()) continue;
      for (const auto& [name, socket] : sockets->second.fds) {
        if (name != kChannel) read_notifications(process, socket);
      }
    }
  }

  // A full socket would block a worker that feeds its watchdog.
  void read_notifications(const Process& process, const Fd& socket) {
    const auto handle = [this, process](std::string_view text, const os::Received& received) {
      if (os::is_from_worker(received, process.pid, process.uid) && os::Notification{text}.says("READY=1"))
        store_.update(notify_key(process.id), kSaidReady);
    };
    // No record is erased from now on, so the reader need not own the socket.
    readers_.emplace_back(loop_, pool_, std::shared_ptr<const Fd>(std::shared_ptr<void>(), &socket), handle)
        .watch();
  }

  // Without these two files, the next supervisor could not find the workers.
  void restore_runtime_dir() {
    restore_timer_.after(1s);
    const std::string table = runtime_dir_.pid_table();
    const bool lacks_socket = !path_exists(runtime_dir_.keeper_socket());
    if (successor_ || !(lacks_socket || !path_exists(table)) || !os::make_runtime_dir(runtime_dir_)) return;
    // A supervisor that found nobody here may have made an empty table, so it is replaced in any case.
    const int held = store_.records().at(kPidTableKey).fds.at("file").get();
    if (const auto content = read_file(fmt::format("/proc/self/fd/{}", held)))
      std::ignore = replace_file(table, *content, 0600);
    if (lacks_socket) std::ignore = listen();
  }

  void accept_caller() {
    Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const uid_t user = os::peer_credentials(socket.get()).uid;
    if (!socket || (user != 0 && user != ::geteuid()) || os::is_sandboxed_peer(socket.get())) return;
    const int key = socket.get();
    callers_.try_emplace(key, loop_, std::move(socket), [this, key] { read_caller(key); });
  }

  void read_caller(int key) {
    Connection& caller = callers_.at(key);
    const auto message = caller.channel.receive();
    const bool asks = message && message->type == Type::hand_over;
    if (asks && supervisor_) read_supervisor();  // its last messages may be unread
    if (asks && !supervisor_ && !successor_) {
      successor_ = key;
      hand_over(caller);
    } else if (message || caller.channel.is_broken()) {
      callers_.erase(key);
      if (successor_ != key) return;
      successor_.reset();
      begin_unsupervised();
    }
  }

  // This keeper carries on until the successor's own one replaces it, so the successor may die at any point.
  void hand_over(Connection& successor) {
    readers_.clear();
    for (const auto& [key, record] : store_.records()) {
      successor.channel.send(Type::put, key, record.value, os::borrow(record.fds));
      if (!record.fds.empty() && !successor.channel.flush_within(2s)) break;
    }
    const Fd self = os::open_process(::getpid());
    if (!successor.channel.has_backlog() || successor.channel.flush_within(2s))
      successor.channel.send(Type::commit, {}, {}, {{"keeper", self.get()}});
    successor.flush();
  }

  void report_dropped() {
    just_reported_ = true;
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
  // The connection to the old keeper. If it closed, that one could read a READY=1 and exit before passing it
  // on.
  Fd inherited_{5};
  EventLoop loop_;
  RecordStore store_;
  Attachments attachments_{loop_, store_};
  Fd signals_;
  Watch signal_watch_;
  std::unique_ptr<Connection> supervisor_;
  Fd listener_;
  std::optional<Watch> listener_watch_;
  std::map<int, Connection> callers_;
  std::optional<int> successor_;
  BlockingPool pool_{loop_};
  std::list<os::MessageReader> readers_;
  Timer restore_timer_{loop_, [this] { restore_runtime_dir(); }};
  Timer report_timer_{loop_, [this] { report_dropped(); }};
  bool just_reported_ = false;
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
