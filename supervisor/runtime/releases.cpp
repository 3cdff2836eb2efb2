#include "runtime/releases.h"

#include <algorithm>

#include "runtime/state/saved.h"

namespace kume::runtime {

const Releases::Entry* Releases::entry(const std::string& service, int generation) const {
  const auto generations = entries_.find(service);
  if (generations == entries_.end()) return nullptr;
  const auto found = generations->second.find(generation);
  return found == generations->second.end() ? nullptr : &found->second;
}

std::shared_ptr<const Release> Releases::find(const std::string& service, int generation) const {
  const Entry* found = entry(service, generation);
  return found != nullptr ? found->release : nullptr;
}

Releases::Sockets Releases::sockets(const std::string& service, int generation) const {
  const Entry* found = entry(service, generation);
  return found != nullptr ? found->sockets : std::nullopt;
}

std::vector<std::string> Releases::directories() const {
  std::vector<std::string> dirs;
  for (const auto& [service, generations] : entries_) {
    for (const auto& [generation, kept] : generations)
      dirs.insert(dirs.end(),
                  {kept.release->root(), kept.release->location.dir, kept.release->location.file});
  }
  return dirs;
}

Releases::Entry& Releases::keep(Release release) {
  forget(keeper_, release);  // a generation that was refused gives its number back
  Entry& kept = entries_[release.service][release.generation];
  kept = {std::make_shared<const Release>(std::move(release))};
  save(keeper_, *kept.release);
  return kept;
}

Result<> Releases::add(Release release) {
  if (release.process.pass == config::Pass::proxy) KUME_TRY(bind_for_proxy(release.process.listen));
  return open(keep(std::move(release)), true);
}

Result<> Releases::adopt(Release release, bool is_open) {
  Entry& kept = keep(std::move(release));
  return is_open || kept.release->listeners.empty()
             ? open(kept, kept.release->service != config::kProxyService)
             : Result<>();
}

Result<> Releases::open(Entry& entry, bool may_bind) {
  const std::string& service = entry.release->service;
  std::vector<std::shared_ptr<Socket>> sockets;
  for (const os::ListenerOptions& options : entry.release->listeners) {
    const auto socket =
        may_bind || listeners_.find(options.address) ? listeners_.acquire(options, service) : Error{};
    if (!socket && service != config::kProxyService) return socket.error();
    sockets.push_back(socket ? *socket : nullptr);
  }
  entry.sockets = std::move(sockets);
  return {};
}

Result<> Releases::bind_for_proxy(const std::vector<config::Listen>& listen) {
  for (auto& [generation, proxy] : entries_[config::kProxyService]) {
    for (size_t i = 0; proxy.sockets && i < proxy.sockets->size(); ++i) {
      const os::ListenerOptions& options = proxy.release->listeners[i];
      if ((*proxy.sockets)[i] || std::ranges::count(listen, options.address, &config::Listen::address) == 0)
        continue;
      (*proxy.sockets)[i] = KUME_TRY(listeners_.acquire(options, config::kProxyService));
      listeners_.report_rebound(options.address);
    }
  }
  return {};
}

void Releases::prune(const core::Cluster& cluster, const std::set<std::string>& services) {
  for (const std::string& name : services) {
    const core::Service* service = cluster.services().find(name);
    auto& generations = entries_[name];
    for (auto each = generations.begin(); each != generations.end();) {
      auto& [generation, kept] = *each;
      const bool needed = cluster.may_need(name, generation);
      if (!needed && !kept.release->listeners.empty()) kept.sockets.reset();
      const bool accepted = service != nullptr && generation == service->state().generation;
      for (size_t i = 0; accepted && kept.sockets && i < kept.sockets->size(); ++i) {
        if (const auto& socket = (*kept.sockets)[i])
          listeners_.set_options(*socket, kept.release->listeners[i]);
      }
      const bool unused = !needed && (service == nullptr || !service->uses(generation));
      if (unused) forget(keeper_, *kept.release);
      each = unused ? generations.erase(each) : std::next(each);
    }
    if (generations.empty()) entries_.erase(name);
  }
  if (!services.empty()) listeners_.close_unused();
}

}  // namespace kume::runtime
