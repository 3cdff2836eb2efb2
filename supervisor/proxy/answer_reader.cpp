#include "proxy/answer_reader.h"

#include <cmath>
#include <numeric>

#include "config/text.h"
#include "proxy/commands.h"
#include "proxy/names.h"

namespace kume::proxy {
namespace {

constexpr size_t kLongestRequest = 2000;  // an urgent read may have to wait for the call before it

// The lines of this table among the answers to several `show table`.
std::string_view table_in(std::string_view answer, const std::string& table) {
  const size_t start = answer.find(fmt::format("# table: {},", table));
  if (start == std::string_view::npos) return "";
  return answer.substr(start, answer.find("\n\n", start) - start);
}

}  // namespace

Histogram scaled(const Histogram& samples, uint64_t answers) {
  const double total = std::accumulate(samples.begin(), samples.end(), 0.0);
  Histogram result{};
  double seen = 0;
  uint64_t given = 0;
  for (size_t index = 0; index < samples.size(); ++index) {
    seen += static_cast<double>(samples[index]);
    result[index] = std::llround(seen / total * static_cast<double>(answers)) - given;
    given += result[index];
  }
  return result;
}

AnswerReader::AnswerReader(EventLoop& loop, std::string socket, Callbacks callbacks)
    : loop_(loop),
      socket_(std::move(socket)),
      callbacks_(std::move(callbacks)),
      send_timer_(loop, [this] { send(); }) {}

void AnswerReader::on_stats(const Stats& stats) {
  for (const auto& [name, service] : stats.services) {
    if (service.backends.size() == service.backends.count(std::string(kTcp))) continue;
    report(name, service, std::nullopt);
    if (services_.at(name).untimed > 0) read(name, false);
  }
}

void AnswerReader::read(const std::string& service, bool urgent) {
  const auto found = services_.find(service);
  if (found == services_.end()) return;
  if (std::exchange(found->second.queued, true)) {
    if (!urgent) return;
    std::erase(queue_, service);
  }
  urgent ? queue_.push_front(service) : queue_.push_back(service);
  send_timer_.after({});
}

void AnswerReader::watch_errors(bool on) {
  if (!on) return errors_.reset();
  if (!errors_) errors_.emplace(loop_, socket_, callbacks_.failed);
}

void AnswerReader::finish() {
  for (auto& [name, service] : services_) {
    if (service.untimed > 0) callbacks_.answered(name, {.latency = service.take_latency()});
  }
}

Histogram AnswerReader::Service::take_latency() {
  return recent != Histogram{} ? scaled(recent, std::exchange(untimed, 0)) : Histogram{};
}

void AnswerReader::send() {
  if (call_ != nullptr || queue_.empty()) return;
  std::vector<std::string> names;
  std::string request;
  for (; !queue_.empty() && request.size() < kLongestRequest; queue_.pop_front()) {
    const std::string& name = names.emplace_back(queue_.front());
    Service& service = services_.at(name);
    service.queued = false;
    for (const std::string& protocol : service.protocols)
      request += fmt::format("show stat {}.{} 4 -1;", name, protocol);  // 4 asks for the servers alone
    request += fmt::format("show table {}.{};", name, kGate);
  }
  request.pop_back();
  call_ =
      std::make_unique<AdminCall>(loop_, socket_, request, [this, names](const Result<std::string>& answer) {
        call_.reset();
        if (answer) on_answer(names, *answer);
        send();
      });
}

void AnswerReader::on_answer(const std::vector<std::string>& names, std::string_view answer) {
  const Result<Stats> stats = parse_stats(answer);
  for (const std::string& name : names) {
    if (stats && stats->services.contains(name))
      report(name, stats->services.at(name), table_in(answer, fmt::format("{}.{}", name, kGate)));
  }
}

void AnswerReader::report(const std::string& name, const ServiceStats& stats,
                          std::optional<std::string_view> table) {
  NewAnswers news{.first = !services_.contains(name)};
  Service& service = services_[name];
  std::map<std::string, AnswerCount> servers;
  std::map<std::string, OpenRequests> open;
  for (const auto& [protocol, backend] : stats.backends) {
    if (protocol == kTcp) continue;
    if (news.first) service.protocols.push_back(protocol);
    for (const auto& [server, counts] : backend) {
      if (server == kWaitingServer) continue;
      servers[server] += counts.answers;
      open[server].add(counts.open_requests());
    }
  }
  for (const auto& [server, count] : servers) {
    const AnswerCount added = service.servers[server].advance_to(count);
    if (added.total() > 0) news.servers.emplace(server, added);
    service.untimed += added.total();
    OpenRequests change = open[server];
    change.add(std::exchange(service.open[server], change), -1);
    if (change != OpenRequests{}) news.open.emplace(server, change);
  }

  Histogram added{};
  for (const std::string_view line : config::split(table.value_or(""), '\n')) {
    const auto bucket = config::to_integer(table_field(line, "key="));
    const auto count = config::to_integer(table_field(line, "conn_cnt="));
    if (!bucket || !count || static_cast<uint64_t>(*bucket) >= kLatencyBuckets) continue;
    added[*bucket] = static_cast<uint32_t>(*count - std::exchange(service.samples[*bucket], *count));
  }
  if (added != Histogram{}) service.recent = added;
  if (table) news.latency = service.take_latency();
  if (!news.servers.empty() || !news.open.empty() || news.latency != Histogram{})
    callbacks_.answered(name, news);
}

}  // namespace kume::proxy
