#include "daemon/releases.h"

#include <algorithm>

#include "daemon/host.h"

namespace kume::daemon {

Result<Releases::Hold> Releases::prepare(const config::Service& spec,
                                         const std::vector<config::Listen>& all) {
  const auto state_dir = [&](const os::Account* account) {
    return make_service_dir(context_.surroundings.host, context_.root.config, spec.name, account);
  };
  const auto release =
      std::make_shared<Release>(KUME_TRY(resolve_release(spec, context_.surroundings, state_dir)));
  auto opened = open(release, all);
  if (!opened) {
    sockets_.close_unused();
    return opened;
  }
  const bool known = context_.cluster.find(spec.name) != nullptr;
  release->generation = known ? context_.cluster.edit(spec.name).next_generation() : 1;
  forget(context_.keeper, *release);  // of a service that a failed reload was to add
  save(context_.keeper, *release);
  entries_[spec.name][release->generation] = {release, *opened};
  return opened;
}

void Releases::adopt(Release release) {
  const auto shared = std::make_shared<Release>(std::move(release));
  save(context_.keeper, *shared);
  Entry& adopted = entries_[shared->spec.name][shared->generation] = {shared};

  const core::Service* service = context_.cluster.find(shared->spec.name);
  if (service == nullptr || !service->may_spawn(shared->generation)) return;
  if (auto opened = open(shared, {})) {
    adopted.open = *std::move(opened);
  } else {
    context_.journal.write(logs::Level::error, logs::EventKind::listener, service->name(),
                           opened.error().message);
  }
}

void Releases::retune(const config::Service& spec) {
  for (auto& [generation, kept] : entries_[spec.name]) {
    config::Service& own = kept.release->spec;
    if (own.process != spec.process || own.policy == spec.policy) continue;
    own.policy = spec.policy;
    save(context_.keeper, *kept.release);
  }
}

void Releases::restore_state_dirs() {
  for (const auto& [name, service] : context_.cluster.services()) {
    const auto accepted = find(name, service.header().generation);
    if (accepted && accepted->account)
      std::ignore =
          make_service_dir(context_.surroundings.host, context_.root.config, name, &*accepted->account);
  }
}

Result<Releases::Hold> Releases::open(const std::shared_ptr<const Release>& release,
                                      const std::vector<config::Listen>& all) {
  OpenRelease opened{release, KUME_TRY(listener_options(*release, all))};
  for (const os::ListenerOptions& options : opened.options) {
    const Socket* bound = all.empty() ? nullptr : sockets_.find(options.address);
    if (bound != nullptr && bound->listener.options().v6_only && !options.v6_only) {
      return error(
          "{}: {} was bound for IPv6 alone, and must now take IPv4 too; stop the service, reload, and start "
          "it",
          release->spec.name, options.address.text());
    }
    auto socket = sockets_.acquire(options, release->spec.name);
    if (!socket)
      return Error{fmt::format("{}: {}", release->spec.name, socket.error().message), socket.error().code};
    opened.sockets.push_back(*std::move(socket));
  }
  return std::make_shared<const OpenRelease>(std::move(opened));
}

const Releases::Entry* Releases::entry(const std::string& service, int generation) const {
  const auto generations = entries_.find(service);
  if (generations == entries_.end()) return nullptr;
  const auto found = generations->second.find(generation);
  return found == generations->second.end() ? nullptr : &found->second;
}

Releases::Hold Releases::find_open(const std::string& service, int generation) const {
  const Entry* found = entry(service, generation);
  return found != nullptr ? found->open : nullptr;
}

std::shared_ptr<const Release> Releases::find(const std::string& service, int generation) const {
  const Entry* found = entry(service, generation);
  return found != nullptr ? found->release : nullptr;
}

void Releases::prune(const std::set<std::string>& services) {
  bool closed = false;
  for (const std::string& name : services) {
    const core::Service* service = context_.cluster.find(name);
    auto& generations = entries_[name];
    for (auto each = generations.begin(); each != generations.end();) {
      auto& [generation, kept] = *each;
      if (kept.open.use_count() == 1 && (service == nullptr || !service->may_spawn(generation))) {
        closed = closed || !kept.open->sockets.empty();
        kept.open.reset();
      }
      const bool accepted = service != nullptr && generation == service->header().generation;
      for (size_t i = 0; accepted && kept.open && i < kept.open->sockets.size(); ++i) {
        sockets_.set_options(*kept.open->sockets[i], kept.open->options[i]);
      }
      const bool unused = kept.release.use_count() == 1 && !accepted;
      if (unused) forget(context_.keeper, *kept.release);
      each = unused ? generations.erase(each) : std::next(each);
    }
    if (generations.empty()) entries_.erase(name);
  }
  if (closed) sockets_.close_unused();
}

void Releases::prune_all() {
  std::set<std::string> names;
  for (const auto& [name, generations] : entries_) names.insert(name);
  prune(names);
  sockets_.close_unused();
}

std::vector<config::Listen> all_listeners(const core::Cluster& cluster) {
  std::vector<config::Listen> all;
  for (const auto& [name, service] : cluster.services())
    std::ranges::copy(service.spec().process.listen, std::back_inserter(all));
  return all;
}

std::vector<config::Listen> all_listeners(const config::Config& config) {
  std::vector<config::Listen> all;
  for (const config::Service& spec : config.services)
    std::ranges::copy(spec.process.listen, std::back_inserter(all));
  return all;
}

}  // namespace kume::daemon
