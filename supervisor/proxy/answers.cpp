#include "proxy/answers.h"

#include "proxy/commands.h"
#include "proxy/names.h"

namespace kume::proxy {

constexpr size_t kServicesPerRead = 32;

void Answers::add_instance(uint32_t id, const std::string& admin_socket) {
  readers_.try_emplace(
      id, loop_, admin_socket,
      AnswerReader::Callbacks{[this](const auto&... report) { on_answered(report...); },
                              [this](const auto& name) { callbacks_.failed(unescaped(name)); }});
  update_watches();
}

void Answers::on_stats(uint32_t instance, const Stats& stats) {
  if (const auto reader = readers_.find(instance); reader != readers_.end()) reader->second.on_stats(stats);
}

void Answers::remove_instance(uint32_t id) {
  if (const auto reader = readers_.extract(id)) reader.mapped().finish();
}

void Answers::set_worker(uint32_t id, const std::string& service, const Address& address) {
  workers_[service][server_name(address)] = id;
  set_watched(service, watched_.contains(service));
}

void Answers::set_watched(const std::string& service, bool on) {
  on ? void(watched_.insert(service)) : void(watched_.erase(service));
  const bool here = on && workers_.contains(service);
  here ? void(watched_here_.insert(service)) : void(watched_here_.erase(service));
  update_watches();
}

void Answers::update_watches() {
  for (auto& [id, reader] : readers_) reader.watch_errors(!watched_here_.empty());
}

void Answers::read_now(const std::string& service) {
  for (auto& [id, reader] : readers_) reader.read(escaped(service), true);
}

void Answers::read_watched() {
  for (size_t count = 0; count < std::min(watched_here_.size(), kServicesPerRead); ++count) {
    const auto next = watched_here_.upper_bound(last_read_);
    last_read_ = next != watched_here_.end() ? *next : *watched_here_.begin();
    for (auto& [id, reader] : readers_) reader.read(escaped(last_read_), false);
  }
}

void Answers::on_answered(const std::string& escaped_name, const NewAnswers& news) {
  const std::string service = unescaped(escaped_name);
  const std::map<std::string, uint32_t>& workers = workers_[service];
  WorkerAnswers answers{.latency = news.latency};
  for (const auto& [server, count] : news.servers) {
    answers.all += count;
    if (!news.first && workers.contains(server)) answers.workers[workers.at(server)] += count;
  }
  for (const auto& [server, change] : news.open) {
    if (!news.first && workers.contains(server)) answers.open[workers.at(server)].add(change);
  }
  callbacks_.answered(service, answers);
}

}  // namespace kume::proxy
