#include "keeper/record_store.h"

#include <algorithm>

#include "common/environment.h"

namespace kume::keeper {

void RecordStore::apply(Message message) {
  if (message.type != Message::Type::commit) return uncommitted_.push_back(std::move(message));
  for (Message& change : std::exchange(uncommitted_, {})) {
    if (change.type == Message::Type::erase) {
      erase(change.key);
      continue;
    }
    Record& record = records_[change.key];
    record.value = std::move(change.value);
    if (!change.fds.empty()) record.fds = std::move(change.fds);
    follow(change.key);
  }
}

Result<> RecordStore::start_capture(EventLoop& loop) {
  const os::NamedFds& events = records_.at(kEventsKey).fds;
  capture_ = KUME_TRY(logs::Capture::open(loop, events.at("spool").get()));
  for (const auto& [key, record] : records_) follow(key);  // "logs/" sorts before "process/"
  capture_->attach_events(events.at("read").get());
  capture_->resume();
  return {};
}

std::vector<Process> RecordStore::processes() const {
  std::vector<Process> list;
  for (const auto& [key, record] : records_) {
    if (!key.starts_with(kProcessPrefix)) continue;
    if (auto process = decode<Process>(record.value)) list.push_back(*std::move(process));
  }
  return list;
}

void RecordStore::update(const std::string& key, std::string value) {
  records_.at(key).value = std::move(value);
  follow(key);
}

void RecordStore::erase(const std::string& key) {
  if (key.starts_with(kProcessPrefix)) {
    const auto id = static_cast<uint32_t>(whole_number(key.substr(kProcessPrefix.size())).value_or(0));
    if (attached_.erase(id) > 0) capture_->detach(id);
  } else if (capture_ && key.starts_with(kLogsPrefix)) {
    capture_->forget(key.substr(kLogsPrefix.size()));
  }
  records_.erase(key);
}

// Tells the log capture of a record that concerns it.
void RecordStore::follow(const std::string& key) {
  if (!capture_) return;
  const Record& record = records_.at(key);
  if (key.starts_with(kLogsPrefix)) {
    if (const auto settings = decode<config::Logs>(record.value))
      capture_->configure(key.substr(kLogsPrefix.size()), *settings);
  } else if (key.starts_with(kProcessPrefix)) {
    // Until the pid is known, the output waits in its pipes.
    const auto process = decode<Process>(record.value);
    if (!process || process->pid == 0 || !attached_.insert(process->id).second) return;
    capture_->attach({process->id, process->service, process->slot, process->pid, record.fds.at("out").get(),
                      record.fds.at("err").get()});
  }
}

}  // namespace kume::keeper
