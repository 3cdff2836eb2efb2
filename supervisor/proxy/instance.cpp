#include "proxy/instance.h"

#include "config/source.h"
#include "config/text.h"
#include "proxy/names.h"

namespace kume::proxy {

using namespace std::chrono_literals;

constexpr Duration kStartTime = 30s;
constexpr size_t kMaxLine = 15000;  // a line of commands must fit in one of HAProxy's buffers

Instance::Instance(EventLoop& loop, std::string socket, const Goal& goal, Callbacks callbacks)
    : loop_(loop),
      socket_(std::move(socket)),
      goal_(goal),
      callbacks_(std::move(callbacks)),
      timer_(loop, [this] { refresh(); }) {
  timer_.after({});
}

void Instance::refresh() {
  again_ = call_ != nullptr;
  if (again_) return;
  timer_.cancel();
  if (!clients_.empty()) return send(clients_);
  if (copy_clients()) return;
  const std::vector<std::string> needed = needed_commands();
  if (needed.empty() && version_ == goal_.version && send_certificate()) return;
  std::deque<std::string> commands(needed.begin(), needed.end());
  send(commands);
}

std::vector<std::string> Instance::needed_commands() const {
  if (in_doubt_) return {};
  std::vector<std::string> commands = commands_to_reach(goal_.services, stats_);
  // A soft stop would do the same, but also close the admin socket.
  for (const std::string& frontend : retiring_ ? stats_.open_frontends : std::vector<std::string>())
    commands.push_back("shutdown frontend " + frontend);
  return commands;
}

// Sends as many as fit in a line, and then asks for the statistics.
void Instance::send(std::deque<std::string>& commands) {
  std::string line;
  for (; !commands.empty() && line.size() < kMaxLine; commands.pop_front()) line += commands.front() + ";";
  call(line + "show stat", [this, before = needed_commands(), line](const std::string& answer) {
    Result<Stats> stats = parse_stats(answer);
    if (!stats) return on_failure(stats.error());
    stats_ = *std::move(stats);
    in_doubt_ = false;
    failures_ = 0;
    const std::vector<std::string> needed = needed_commands();
    if (needed.empty()) version_ = goal_.version;
    if (!needed.empty() && needed == before && line.starts_with(needed[0])) {
      timer_.after(1s);
      return callbacks_.failed(
          error("refused \"{}\": {}", needed[0],
                config::printable(config::trim(answer.substr(0, answer.find("# pxname,"))))));
    }
    const bool more = again_ || !needed.empty() || (!retiring_ && certificates_ != goal_.certificates);
    timer_.after(more ? 0s : 1s);
    callbacks_.updated();
  });
}

// Before a sticky service's gate first opens, its clients are taken over from the instance that has them.
bool Instance::copy_clients() {
  if (in_doubt_ || version_ != 0) return false;
  for (const auto& [name, service] : stats_.services) {
    if (!service.sticky || service.gate_open || !copied_.insert(name).second) continue;
    const std::string source = callbacks_.predecessor(name);
    if (source.empty()) continue;
    const std::string table = fmt::format("{}.{}", name, kClients);
    call_ =
        std::make_unique<AdminCall>(loop_, source, "show table " + table, [this, table](const auto& answer) {
          call_.reset();
          for (std::string& command : commands_to_copy(table, answer ? *answer : ""))
            clients_.push_back(std::move(command));
          refresh();
        });
    return true;
  }
  return false;
}

// Of `new` and `add`, and of `commit` and `abort`, HAProxy refuses those that don't apply.
bool Instance::send_certificate() {
  if (retiring_) return false;
  std::erase_if(certificates_, [&](const auto& sent) { return !goal_.certificates.contains(sent.first); });
  for (const auto& [file, pem] : goal_.certificates) {
    if (std::exchange(certificates_[file], pem) == pem) continue;
    call(fmt::format("new ssl cert {0};set ssl cert {0} <<\n{1}", file, pem), [this, file](const auto&) {
      const std::string commit =
          fmt::format("commit ssl cert {0};abort ssl cert {0};add ssl crt-list {1} {0}", file,
                      config::directory_of(file));
      call(commit, [this, file](const std::string& answer) {
        if (answer.find("Success!") == std::string::npos)
          callbacks_.failed(error("refused the certificate {}: {}", file, config::printable(answer)));
        refresh();
      });
    });
    return true;
  }
  return false;
}

void Instance::call(std::string request, std::function<void(const std::string&)> next) {
  call_ = std::make_unique<AdminCall>(loop_, socket_, std::move(request),
                                      [this, next = std::move(next)](const Result<std::string>& answer) {
                                        call_.reset();
                                        answer ? next(*answer) : on_failure(answer.error());
                                      });
}

// A single failure is not reported, as it most likely means that the process has just ended.
void Instance::on_failure(const Error& failure) {
  socket_gone_ = failure.code == ENOENT || failure.code == ECONNREFUSED;
  const bool starting = version_ == 0 && Clock::now() - began_ < kStartTime && socket_gone_;
  timer_.after(starting ? 10ms : 500ms);
  in_doubt_ = true;
  certificates_.clear();
  if (starting) return;
  if (++failures_ == 2) callbacks_.failed({failure.message, EIO});
  callbacks_.updated();
}

}  // namespace kume::proxy
