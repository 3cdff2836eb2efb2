#include "runtime/releases.h"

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

Result<> Releases::add(Release release, bool open) {
  forget(keeper_, release);  // a generation that was refused gives its number back
  Entry& added = entries_[release.service][release.generation];
  added = {std::make_shared<const Release>(std::move(release))};
  save(keeper_, *added.release);
  if (!open) return {};
  std::vector<std::shared_ptr<Socket>> sockets;
  for (const os::ListenerOptions& options : added.release->listeners)
    sockets.push_back(KUME_TRY(listeners_.acquire(options, added.release->service)));
  added.sockets = std::move(sockets);
  return {};
}

void Releases::prune(const core::Cluster& cluster, const std::set<std::string>& services) {
  for (const std::string& name : services) {
    const core::Service* service = cluster.services().find(name);
    auto& generations = entries_[name];
    for (auto each = generations.begin(); each != generations.end();) {
      auto& [generation, kept] = *each;
      const bool needed = cluster.may_need(name, generation);
      if (!needed) kept.sockets.reset();
      const bool accepted = service != nullptr && generation == service->state().generation;
      for (size_t i = 0; accepted && kept.sockets && i < kept.sockets->size(); ++i)
        listeners_.set_options(*(*kept.sockets)[i], kept.release->listeners[i]);
      const bool unused = !needed && (service == nullptr || !service->uses(generation));
      if (unused) forget(keeper_, *kept.release);
      each = unused ? generations.erase(each) : std::next(each);
    }
    if (generations.empty()) entries_.erase(name);
  }
  if (!services.empty()) listeners_.close_unused();
}

}  // namespace kume::runtime
