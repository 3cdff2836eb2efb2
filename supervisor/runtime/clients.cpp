#include "runtime/clients.h"

#include <future>

namespace kume::runtime {

using namespace std::chrono_literals;

constexpr int kMaxLossLines = 20;

void Clients::LossReport::add(const logs::Event& event) {
  using enum logs::EventKind;
  if (event.kind != cut && event.kind != killed && event.kind != port && event.kind != queued) return;
  if (++count_ <= kMaxLossLines) lines_ += fmt::format("\n{}: {}", event.service, event.message);
}

std::string Clients::LossReport::text() const {
  if (count_ <= kMaxLossLines) return lines_;
  return fmt::format("{}\nand {} more; `events` has them all", lines_, count_ - kMaxLossLines);
}

Result<> Clients::open(const os::RuntimeDir& runtime_dir) {
  closing_ = false;
  server_ = KUME_TRY(server::Server::open(*this, runtime_dir));
  return {};
}

Result<> Clients::configure(const server::Settings& settings) {
  if (server_) KUME_TRY(server_->configure(settings));
  if (const Result<> bound = monitor_.configure(settings); !bound) {
    if (server_) std::ignore = server_->configure(settings_);
    return bound;
  }
  settings_ = settings;
  return {};
}

// The servers' threads must not wait for this one, which is waiting for them.
void Clients::close() {
  closing_ = true;
  server_.reset();
}

void Clients::publish(const logs::Event& event) {
  if (server_) server_->publish(event);
  if (shutting_down_) shutdown_losses_.add(event);
  for (auto& [id, client] : clients_) {
    if (!client.running || event.service.empty() ||
        (client.services && !client.services->contains(event.service)))
      continue;
    client.reply.progress(event.service + ": " + event.message);
    client.losses.add(event);
  }
}

void Clients::begin(core::CommandId id, std::optional<std::set<std::string>> services) {
  if (!clients_.contains(id)) return;
  clients_.at(id).running = true;
  clients_.at(id).services = std::move(services);
}

void Clients::tell(core::CommandId id, std::string line) {
  if (clients_.contains(id)) clients_.at(id).reply.progress(std::move(line));
}

void Clients::add_warnings(core::CommandId id, const std::vector<std::string>& warnings) {
  for (const std::string& line : warnings) {
    if (clients_.contains(id)) clients_.at(id).warnings += "\n" + line;
  }
}

void Clients::end(core::CommandId id) {
  if (clients_.contains(id)) clients_.at(id).running = false;
}

void Clients::hold(core::CommandId id) {
  if (clients_.contains(id)) ++clients_.at(id).holds;
}

void Clients::release(core::CommandId id, const std::string& line, bool fails) {
  if (!clients_.contains(id)) return;
  Client& client = clients_.at(id);
  if (!line.empty()) client.warnings += "\n" + line;
  client.fails = client.fails || fails;
  if (--client.holds == 0 && client.outcome) answer(id, *client.outcome);
}

void Clients::answer(core::CommandId id, api::Outcome outcome) {
  if (!clients_.contains(id)) return;
  Client& client = clients_.at(id);
  if (client.holds > 0) return void(client.outcome = std::move(outcome));
  outcome.message += client.warnings + client.losses.text();
  if (client.fails) outcome.status = ExitStatus::failed;
  clients_.extract(id).mapped().reply.finish(std::move(outcome));
}

void Clients::answer_all(const api::Outcome& outcome) {
  while (!clients_.empty()) {
    auto& [id, client] = *clients_.begin();
    client.holds = 0;
    answer(id, client.outcome.value_or(outcome));
  }
}

template <class T>
std::optional<T> Clients::ask_loop(std::function<T()> function) {
  const auto promise = std::make_shared<std::promise<T>>();
  auto future = promise->get_future();
  loop_.post([promise, function = std::move(function)] { promise->set_value(function()); });
  for (const TimePoint deadline = Clock::now() + 10s; !closing_ && Clock::now() < deadline;) {
    if (future.wait_for(10ms) == std::future_status::ready) return future.get();
  }
  return std::nullopt;
}

std::optional<api::Status> Clients::snapshot(const server::Scope& scope) {
  return ask_loop<api::Status>([this, scope] { return snapshot_(scope); });
}

std::optional<std::string> Clients::setup(const std::string& service, bool with_variables) {
  return ask_loop<std::string>([this, service, with_variables] { return setup_(service, with_variables); });
}

void Clients::submit(Command command, server::Reply reply) {
  loop_.post([this, command = std::move(command), reply = std::move(reply)] {
    clients_[next_id()].reply = reply;
    submit_(last_id_, command);
  });
}

}  // namespace kume::runtime
