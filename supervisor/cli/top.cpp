#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "api/wire.h"
#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/top_screen.h"
#include "config/text.h"
#include "logs/text.h"

namespace kume::cli {
namespace {

constexpr std::chrono::milliseconds kRefresh{500};

// One thread polls and one sends commands, so that the keys work even while the supervisor does not answer.
class Top {
 public:
  Top(api::Client client, api::Status first) : client_(std::move(client)) {
    screen_.cluster = std::move(first);
  }

  void run(Terminal& terminal) {
    std::thread(&Top::poll_status, this).detach();
    std::thread(&Top::send_commands, this).detach();
    for (std::vector<std::string> keys;; keys = terminal.wait(redraw_.get())) {
      eventfd_t ignored = 0;
      ::eventfd_read(redraw_.get(), &ignored);
      const std::lock_guard lock(mutex_);
      for (const std::string& key : keys) {
        if (key == "q" || key == "quit") return;
        if (auto command = screen_.press(key, terminal.size())) commands_.push_back(std::move(*command));
        stale_ = stale_ || (screen_.showing_log && screen_.log.empty());
        changed_.notify_all();
      }
      terminal.draw(screen_.lines(terminal.size(), colour_));
    }
  }

 private:
  void update(auto change) {
    const std::lock_guard lock(mutex_);
    change();
    ::eventfd_write(redraw_.get(), 1);
  }

  std::vector<std::string> records(const std::string& target) const {
    std::vector<std::string> lines;
    const auto read = client_.stream(target, [&](std::string_view line) {
      if (Result<logs::Record> record = api::parse_record(line)) {
        record->text.resize(logs::whole_characters(record->text, 1000));
        lines.push_back(logs::render_text(*record, colour_));
      }
    });
    return read ? lines : std::vector{logs::terminal_safe(read.error().message)};
  }

  // The service whose log is on the screen, if any.
  std::string wanted_log() const {
    return screen_.showing_log && screen_.service() != nullptr ? screen_.service()->name : "";
  }

  void refresh(const std::string& log_of) {
    api::ClientResult<api::Status> cluster = client_.status("/api/status");
    if (!cluster) return update([&] { screen_.lost = logs::terminal_safe(cluster.error().message); });
    auto lines = records(log_of.empty() ? "/api/events?lines=50"
                                        : "/api/logs?lines=500&raw=1&service=" + api::query_value(log_of));
    update([&] {
      screen_.lost.clear();
      show(*std::move(cluster));
      if (log_of.empty())
        screen_.events = std::move(lines);
      else if (log_of == wanted_log() && screen_.scrolled == 0)
        screen_.log = std::move(lines);
    });
  }

  // A scale that has yet to be carried out is what the next + or - must count from.
  void show(api::Status cluster) {
    for (const api::Command& command : commands_) {
      for (api::ServiceStatus& service : cluster.services) {
        if (command.verb == api::Command::Verb::scale && command.services[0] == service.name) {
          service.wanted = command.number;
        }
      }
    }
    screen_.cluster = std::move(cluster);
  }

  void poll_status() {
    std::unique_lock lock(mutex_);
    while (true) {
      const std::string log_of = wanted_log();
      stale_ = false;
      lock.unlock();
      refresh(log_of);
      lock.lock();
      changed_.wait_for(lock, kRefresh, [&] { return stale_; });
    }
  }

  void send_commands() {
    const auto say = [&](std::string_view text) {
      update([&] {
        screen_.message = logs::terminal_safe(config::replace_all(config::trim(text), "\n", "; "));
        stale_ = true;
        changed_.notify_all();
      });
    };
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return !commands_.empty(); });
      const api::Command command = commands_.front();
      lock.unlock();
      say(fmt::format("{} {}...", api::verb_name(command.verb), command.services[0]));
      const api::ClientResult<api::Outcome> outcome = client_.send(command, say);
      update([&] { commands_.pop_front(); });
      say(outcome ? outcome->message : outcome.error().message);
    }
  }

  const api::Client client_;
  const bool colour_ = use_colour();
  const Fd redraw_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::condition_variable changed_;
  TopScreen screen_;
  std::deque<api::Command> commands_;  // the first is under way
  bool stale_ = false;
};

}  // namespace

ExitStatus top(const Arguments& arguments) {
  api::ClientResult<api::Client> client = find_supervisor(arguments);
  api::ClientResult<api::Status> cluster = client ? client->status("/api/status") : client.error();
  if (!cluster) return fail(cluster.error());
  Result<std::unique_ptr<Terminal>> terminal = Terminal::open();
  if (!terminal) return fail(ExitStatus::bad_input, terminal.error().message);
  Top session(*std::move(client), *std::move(cluster));
  session.run(**terminal);
  terminal->reset();
  ::_exit(static_cast<int>(ExitStatus::ok));  // the other threads may be waiting for the supervisor
}

}  // namespace kume::cli
