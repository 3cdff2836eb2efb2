#include "daemon/saved.h"

#include "common/environment.h"
#include "daemon/saved_format.h"

namespace kume::daemon {
namespace {

using keeper::codec::decode;
using keeper::codec::encode;

std::string key_of(const Release& release) {
  return fmt::format("release/{}/{}", release.spec.name, release.generation);
}
std::string key_of(const os::Listener& listener) { return "listener/" + listener.options().address.text(); }
std::string logs_key(const std::string& service) { return std::string(keeper::kLogsPrefix) + service; }

// A key is KIND, KIND/NAME or KIND/NAME/NUMBER.
Result<> restore_one(Saved& saved, const std::string& key, keeper::Record& record) {
  const std::string kind = key.substr(0, key.find('/'));
  const std::string rest = key.substr(key.find('/') + 1);
  const std::string name = rest.substr(0, rest.find('/'));
  const auto first_fd = [&] { return record.fds.empty() ? Fd() : std::move(record.fds[0]); };
  if (kind == "root") {
    saved.root = KUME_TRY(decode<Root>(record.value));
  } else if (kind == "spec") {
    saved.services[name].spec = KUME_TRY(decode<config::Service>(record.value));
  } else if (kind == "header") {
    saved.services[name].header = KUME_TRY(decode<core::Header>(record.value));
  } else if (kind == "slot") {
    const uint64_t index = whole_number(rest.substr(rest.find('/') + 1)).value_or(config::kMaxWorkers);
    if (index >= config::kMaxWorkers) return error("no such slot");
    auto& slots = saved.services[name].slots;
    slots.resize(std::max<size_t>(slots.size(), index + 1));
    slots[index] = KUME_TRY(decode<core::Slot>(record.value));
  } else if (kind == "release") {
    saved.releases.push_back(KUME_TRY(decode<Release>(record.value)));
    saved.releases.back().program = first_fd();
  } else if (kind == "listener") {
    const auto options = KUME_TRY(decode<os::ListenerOptions>(record.value));
    saved.listeners.push_back(os::Listener::adopt(options, std::move(record.fds)));
  } else if (key.starts_with(keeper::kProcessPrefix)) {
    const auto process = KUME_TRY(keeper::decode<keeper::Process>(record.value));
    saved.processes[process.id] = {process, std::move(record.fds)};
  } else if (key == keeper::kSpoolKey) {
    saved.spool = first_fd();
  } else if (key == keeper::kEventsKey) {
    saved.event_pipe = std::move(record.fds);
  }
  return {};
}

}  // namespace

void save(keeper::Link& link, const Root& root) {
  link.put(keeper::kFormatKey, std::to_string(keeper::kFormatVersion));
  link.put("root", encode(root));
  link.put(logs_key(""), keeper::encode(root.config.logs));
}

void save(keeper::Link& link, const Release& release) {
  link.put(key_of(release), encode(release),
           release.program ? std::vector{release.program.get()} : std::vector<int>());
}

void save(keeper::Link& link, const os::Listener& listener) {
  link.put(key_of(listener), encode(listener.options()), listener.fds());
}

void save(keeper::Link& link, const core::Service& service, const core::Changes& changes) {
  if (changes.spec) link.put("spec/" + service.name(), encode(service.spec()));
  if (changes.spec) link.put(logs_key(service.name()), keeper::encode(service.spec().logs));
  if (changes.header) link.put("header/" + service.name(), encode(service.header()));
  for (const size_t slot : changes.slots) {
    const std::string key = fmt::format("slot/{}/{}", service.name(), slot);
    if (slot < service.slots().size()) {
      link.put(key, encode(service.slots()[slot]));
    } else {
      link.erase(key);
    }
  }
}

void forget(keeper::Link& link, const Release& release) { link.erase(key_of(release)); }

void forget(keeper::Link& link, const os::Listener& listener) { link.erase(key_of(listener)); }

void forget_service(keeper::Link& link, const std::string& name) {
  for (const std::string& key : {"spec/" + name, "header/" + name, logs_key(name)}) link.erase(key);
  for (int slot = 0; link.erase(fmt::format("slot/{}/{}", name, slot));) ++slot;
}

Result<Saved> restore(keeper::Records records) {
  const std::string version = records[keeper::kFormatKey].value;
  if (version != std::to_string(keeper::kFormatVersion)) {
    return error("the running cluster's state has format version {}, and this program reads version {}",
                 version.empty() ? "(none)" : version, keeper::kFormatVersion);
  }
  Saved saved;
  for (auto& [key, record] : records) {
    const auto restored = restore_one(saved, key, record);
    if (!restored)
      return error("cannot read the running cluster's state: {}: {}", key, restored.error().message);
  }
  for (const auto& [name, service] : saved.services) {
    if (service.spec.name != name)
      return error("cannot read the running cluster's state: {} has no settings", name);
    for (const int workers : {service.spec.policy.workers, service.header.scale.value_or(0)}) {
      if (workers < 0 || workers > config::kMaxWorkers)
        return error("cannot read the running cluster's state: {} has {} workers", name, workers);
    }
  }
  return saved;
}

std::string pack(const keeper::Link& link) { return encode(link.values()); }

Result<keeper::Records> unpack(std::string_view document) {
  using Values = std::map<std::string, std::string>;
  keeper::Records records;
  for (auto& [key, value] : KUME_TRY(decode<Values>(document))) records[key].value = std::move(value);
  return records;
}

}  // namespace kume::daemon
