#include "runtime/state/saved.h"

#include "common/environment.h"
#include "runtime/state/migration.h"
#include "runtime/state/saved_format.h"

namespace kume::runtime {
namespace {

using keeper::codec::decode;
using keeper::codec::encode;

std::string key_of(const Release& release) {
  return fmt::format("release/{}/{}", release.service, release.generation);
}
std::string key_of(const os::Listener& listener) { return "listener/" + listener.options().address.text(); }
std::string logs_key(const std::string& service) { return std::string(keeper::kLogsPrefix) + service; }
std::string slot_key(const std::string& service, int slot) {
  return fmt::format("slot/{}/{}", service, slot);
}

void save_service(keeper::Link& link, const core::Service& service, const core::ServiceChanges& changes) {
  const std::string& name = service.name();
  if (changes.spec) link.put("spec/" + name, encode(service.spec()));
  if (changes.spec) link.put(logs_key(name), keeper::encode(service.spec().logs));
  if (changes.state) link.put("state/" + name, encode(service.state()));
  for (const int slot : changes.slots) {
    slot < service.slot_count() ? link.put(slot_key(name, slot), encode(service.slots()[slot]))
                                : void(link.erase(slot_key(name, slot)));
  }
}

void forget_service(keeper::Link& link, const std::string& name) {
  for (const std::string& key : {"spec/" + name, "state/" + name, logs_key(name)}) link.erase(key);
  for (int slot = 0; link.erase(slot_key(name, slot));) ++slot;
}

// A key is KIND, KIND/NAME or KIND/NAME/NUMBER. They come in alphabetical order.
Result<> restore_one(Saved& saved, const std::string& key, keeper::Record& record) {
  const std::string kind = key.substr(0, key.find('/'));
  const std::string rest = key.substr(key.find('/') + 1);
  const std::string name = rest.substr(0, rest.find('/'));
  auto& services = saved.cluster.services;
  if (kind == "supervisor") {
    saved.supervisor = KUME_TRY(decode<SupervisorState>(record.value));
  } else if (kind == "cluster") {
    saved.cluster.state = KUME_TRY(decode<core::ClusterState>(record.value));
  } else if (kind == "command") {
    saved.cluster.operations[whole_number(name).value_or(0)] =
        KUME_TRY(decode<core::Operation>(record.value));
  } else if (kind == "progress") {
    saved.cluster.operations[whole_number(name).value_or(0)].plan.progress =
        KUME_TRY(decode<core::Progress>(record.value));
  } else if (kind == "spec") {
    services[name].spec = KUME_TRY(decode<config::Service>(record.value));
  } else if (kind == "state") {
    services[name].state = KUME_TRY(decode<core::ServiceState>(record.value));
  } else if (kind == "slot") {
    const uint64_t index = whole_number(rest.substr(rest.find('/') + 1)).value_or(config::kMaxWorkers);
    if (index >= config::kMaxWorkers) return error("no such slot");
    auto& slots = services[name].slots;
    slots.resize(std::max<size_t>(slots.size(), index + 1));
    slots[index] = KUME_TRY(decode<core::Slot>(record.value));
  } else if (kind == "release") {
    saved.releases.push_back(KUME_TRY(decode<Release>(record.value)));
    saved.releases.back().program = std::move(record.fds["program"]);
  } else if (kind == "listener") {
    const auto options = KUME_TRY(decode<os::ListenerOptions>(record.value));
    saved.listeners.push_back(os::Listener::adopt(options, std::move(record.fds)));
  } else if (key.starts_with(keeper::kProcessPrefix)) {
    const auto process = KUME_TRY(keeper::decode<keeper::Process>(record.value));
    saved.processes[process.id] = process;
  }
  return {};
}

}  // namespace

void save(keeper::Link& link, const SupervisorState& state) {
  link.put(keeper::kFormatKey, std::to_string(keeper::kFormatVersion));
  link.put("supervisor", encode(state));
}

void save(keeper::Link& link, const core::Cluster& cluster, const core::Changes& changes) {
  if (changes.cluster) link.put("cluster", encode(cluster.state()));
  if (changes.cluster) link.put(logs_key(""), keeper::encode(cluster.settings().logs));
  for (const auto& [name, changed] : changes.services) {
    const core::Service* service = cluster.services().find(name);
    service != nullptr ? save_service(link, *service, changed) : forget_service(link, name);
  }
  for (const auto& [id, change] : changes.operations) {
    const core::Operation* operation = cluster.commands().find(id);
    const std::string command = fmt::format("command/{}", id);
    const std::string progress = fmt::format("progress/{}", id);
    if (operation == nullptr) {
      link.erase(command);
      link.erase(progress);
      continue;
    }
    if (change == core::OperationChange::whole) link.put(command, encode(*operation));
    link.put(progress, encode(operation->plan.progress));
  }
}

void save(keeper::Link& link, const Release& release) {
  link.put(key_of(release), encode(release),
           release.program ? os::BorrowedFds{{"program", release.program.get()}} : os::BorrowedFds());
}

void save(keeper::Link& link, const os::Listener& listener) {
  link.put(key_of(listener), encode(listener.options()), listener.fds());
}

void forget(keeper::Link& link, const Release& release) { link.erase(key_of(release)); }

void forget(keeper::Link& link, const os::Listener& listener) { link.erase(key_of(listener)); }

Result<Saved> restore(keeper::Records records) {
  if (records[keeper::kFormatKey].value == "1") {
    auto migrated = migrate_from_format_1(std::move(records));
    if (!migrated) return error("cannot read the running cluster's state: {}", migrated.error().message);
    records = *std::move(migrated);
  }
  const std::string version = records[keeper::kFormatKey].value;
  if (version != std::to_string(keeper::kFormatVersion)) {
    return error("the running cluster's state has format version {}, and this program reads up to version {}",
                 version.empty() ? "(none)" : version, keeper::kFormatVersion);
  }
  Saved saved;
  for (auto& [key, record] : records) {
    if (const auto restored = restore_one(saved, key, record); !restored)
      return error("cannot read the running cluster's state: {}: {}", key, restored.error().message);
  }
  for (const auto& [name, service] : saved.cluster.services) {
    if (service.spec.name != name)
      return error("cannot read the running cluster's state: {} has no settings", name);
    for (const int workers : {service.spec.policy.workers, service.state.scale.value_or(0)}) {
      if (workers < 0 || workers > config::kMaxWorkers)
        return error("cannot read the running cluster's state: {} has {} workers", name, workers);
    }
  }
  saved.records = std::move(records);
  return saved;
}

std::string pack(const keeper::Link& link) { return encode(link.values()); }

Result<keeper::Records> unpack(std::string_view document) {
  using Values = std::map<std::string, std::string>;
  keeper::Records records;
  for (auto& [key, value] : KUME_TRY(decode<Values>(document))) records[key].value = std::move(value);
  return records;
}

}  // namespace kume::runtime
