#include "runtime/preparer.h"

#include <algorithm>

#include "config/units.h"
#include "os/self.h"
#include "proxy/service.h"
#include "runtime/proxy_setup.h"

namespace kume::runtime {
namespace {

namespace event = core::event;
using Refusal = event::Prepared::Refusal;

// The service as the file gives it now that its env files may be there.
Result<config::Service, Refusal> load_again(const config::Service& incomplete, const HostInfo& info) {
  if (const auto files = config::read_env_files(incomplete.process, info.host.environment); !files)
    return Refusal{incomplete.name, StartError(files.error())};
  config::Host host = info.host;
  host.allow_incomplete = true;
  const auto loaded = config::load(info.runtime_dir.config, host);
  if (!loaded) return Refusal{incomplete.name, StartError(loaded.error()), true};
  const auto found = std::ranges::find(loaded->services, incomplete.name, &config::Service::name);
  if (found == loaded->services.end()) return incomplete;
  if (found->process.pass != config::Pass::proxy) return *found;
  return Refusal{incomplete.name,
                 StartError(error("the proxy was set up while its env file was missing; use `reload`"))};
}

Result<config::Config> load_for_reload(const HostInfo& info, const config::Host& host,
                                       std::vector<std::string>& warnings) {
  config::Config config = KUME_TRY(config::load_with_warnings(info.runtime_dir.config, host, warnings));
  choose_passes(config, info, warnings);
  KUME_TRY(check_proxy(config, info));
  KUME_TRY(proxy::add_proxy_service(config, host, info.runtime_dir.proxy_dir()));
  return config;
}

bool has_ipv4_listener(const config::Service& spec, uint16_t port) {
  return std::ranges::any_of(spec.process.listen, [&](const config::Listen& listen) {
    return listen.address.port == port && listen.address.host.find(':') == std::string::npos;
  });
}

core::Likeness compare(const Release& next, const Release& accepted) {
  if (next.process.listen != accepted.process.listen || next.process.pass != accepted.process.pass)
    return core::Likeness::other_listeners;
  const bool same = next.process == accepted.process && next.files == accepted.files &&
                    next.location.dir == accepted.location.dir &&
                    next.location.file == accepted.location.file &&
                    !is_replaced(accepted.location, accepted.program);
  return same ? core::Likeness::same_release : core::Likeness::other_release;
}

}  // namespace

Error too_slow(std::string_view what) {
  return error("{} did not answer within {}; is a mount hanging?", what,
               config::duration_text(kLookupTimeLimit));
}

// One Prepare's work on the pool. While that runs, the loop's thread uses only `held` and `current`.
struct Preparer::Lookup {
  core::action::Prepare action;
  SharedHost host;
  std::vector<std::shared_ptr<Socket>> held;  // so that those which are open stay so
  std::set<std::string> open_paths;
  std::map<std::string, std::shared_ptr<const Release>> accepted;
  std::atomic<size_t> current = 0;
  std::vector<Release> releases;
  std::vector<os::Listener> listeners;  // on the Unix paths that were not open
  std::optional<server::Settings> settings;
  std::optional<Refusal> refusal;

  Result<std::monostate, StartError> look_up(core::Generation& generation) {
    Release& release =
        releases.emplace_back(KUME_TRY(resolve_release(generation.spec, *host, action.dry_run)));
    release.generation = generation.number;
    if (const auto& before = accepted[release.service]) generation.likeness = compare(release, *before);
    for (const os::ListenerOptions& options : release.listeners) {
      if (!action.dry_run && options.address.is_unix() && open_paths.insert(options.address.path).second)
        listeners.push_back(KUME_TRY(os::Listener::open(options)));
    }
    return {};
  }

  bool run() {
    for (; current < action.generations.size() && !refusal; ++current) {
      core::Generation& generation = action.generations[current];
      if (config::is_incomplete(generation.spec)) {
        auto loaded = load_again(generation.spec, *host);
        loaded ? void(generation.spec = *std::move(loaded)) : void(refusal = loaded.error());
      }
      if (refusal) break;
      if (const auto found = look_up(generation); !found) refusal = {generation.spec.name, found.error()};
    }
    if (!refusal && action.config && !action.dry_run) {
      auto prepared = server::prepare_settings(*action.config, host->runtime_dir);
      prepared ? void(settings = *std::move(prepared)) : void(refusal = {"", StartError(prepared.error())});
    }
    for (size_t i = 0; refusal && i < listeners.size(); ++i) listeners[i].remove_path();
    return !refusal;
  }
};

Preparer::Preparer(BlockingPool& pool, SharedHost host, const core::Services& services, Listeners& listeners,
                   Releases& releases, Clients& clients, EventLog& log, EventQueue& events)
    : pool_(pool),
      host_(std::move(host)),
      services_(services),
      listeners_(listeners),
      releases_(releases),
      clients_(clients),
      log_(log),
      events_(events) {}

void Preparer::load(const core::action::LoadConfig& action) {
  std::map<std::string, std::shared_ptr<const Release>> running;
  for (const auto& [name, service] : services_.all())
    running[name] = releases_.find(name, service.state().generation);
  const auto work = [id = action.id, info = host_, running = std::move(running)] {
    config::Host host = info->host;
    host.cpus = os::usable_cpus();
    std::vector<std::string> warnings;
    event::ConfigLoaded loaded{id, load_for_reload(*info, host, warnings)};
    if (!loaded.config) return std::pair(std::move(loaded), std::vector<std::string>());
    for (const config::Service& spec : loaded.config->services) {
      // Its env files count as part of the configuration.
      const Release* release = running.contains(spec.name) ? running.at(spec.name).get() : nullptr;
      const auto files = config::read_env_files(spec.process, host.environment);
      if (release == nullptr || release->process != spec.process || !files || *files != release->files)
        loaded.outdated.insert(spec.name);
    }
    return std::pair(std::move(loaded), std::move(warnings));
  };
  pool_.run_within(fmt::format("command/{}", action.id), kLookupTimeLimit, work,
                   [this, id = action.id](auto result) {
                     if (!result)
                       return events_.push(event::ConfigLoaded{id, too_slow("the file or an env file")});
                     clients_.add_warnings(id, result->second);
                     events_.push(std::move(result->first));
                   });
}

std::shared_ptr<Preparer::Lookup> Preparer::begin_lookup(core::action::Prepare action) const {
  const auto lookup = std::make_shared<Lookup>();
  lookup->host = host_;
  for (const core::Generation& generation : action.generations) {
    if (const core::Service* service = services_.find(generation.spec.name))
      lookup->accepted[service->name()] = releases_.find(service->name(), service->state().generation);
    for (const config::Listen& listen : generation.spec.process.listen) {
      if (const auto socket = listeners_.find(listen.address)) {
        lookup->held.push_back(socket);
        lookup->open_paths.insert(listen.address.path);
      }
    }
  }
  lookup->action = std::move(action);
  return lookup;
}

void Preparer::prepare(core::action::Prepare action) {
  // An address that was closed a moment ago must be free first, here for Unix paths and below for ports.
  listeners_.when_settled([this, action = std::move(action)]() mutable {
    const core::CommandId id = action.id;
    std::vector<core::Generation> numbers;
    numbers.reserve(action.generations.size());
    for (const core::Generation& each : action.generations)
      numbers.push_back({{.name = each.spec.name}, each.number});
    std::string key = id == core::kBoot ? "boot/" + numbers[0].spec.name : fmt::format("command/{}", id);
    const auto lookup = begin_lookup(std::move(action));
    const auto done = [this, lookup] {
      listeners_.when_settled([this, lookup] {
        auto refusal = install(*lookup);
        lookup->held.clear();
        events_.push(
            event::Prepared{lookup->action.id, std::move(lookup->action.generations), std::move(refusal)});
      });
    };
    const auto timed_out = [this, id, lookup, numbers = std::move(numbers)] {
      lookup->held.clear();
      const size_t at = lookup->current;
      const Refusal refusal =
          at < numbers.size() ? Refusal{numbers[at].spec.name, StartError(too_slow("its directory or files"))}
                              : Refusal{"", StartError(too_slow("the token file or certificate"))};
      events_.push(event::Prepared{id, numbers, refusal});
    };
    pool_.run_within(
        std::move(key), kLookupTimeLimit, [lookup] { return lookup->run(); },
        [done, timed_out](std::optional<bool> ran) { ran ? done() : timed_out(); });
  });
}

std::optional<Refusal> Preparer::prepare_now(core::action::Prepare action) {
  const auto lookup = begin_lookup(std::move(action));
  lookup->run();
  auto refusal = install(*lookup);
  settings_before_reload_.reset();
  return refusal;
}

std::optional<Refusal> Preparer::install(Lookup& lookup) {
  if (lookup.action.dry_run) return lookup.refusal;
  if (lookup.action.config) settings_before_reload_.reset();
  if (lookup.refusal) return lookup.refusal;
  for (os::Listener& listener : lookup.listeners) listeners_.adopt(std::move(listener));
  for (Release& release : lookup.releases) {
    const std::string name = release.service;
    if (const auto added = install(std::move(release), lookup); !added)
      return Refusal{name, StartError(added.error())};
  }
  if (!lookup.settings) return std::nullopt;
  settings_before_reload_ = clients_.settings();
  const auto configured = clients_.configure(*lookup.settings);
  return configured ? std::nullopt : std::optional(Refusal{"", StartError(configured.error())});
}

Result<> Preparer::install(Release release, const Lookup& lookup) {
  for (os::ListenerOptions& options : release.listeners) {
    if (options.address.host != "::") continue;
    // [::] takes IPv4 as well, unless the configuration gives that port an IPv4 listener of its own.
    const auto has_ipv4 = [&](const config::Service& spec) {
      return has_ipv4_listener(spec, options.address.port);
    };
    const auto& config = lookup.action.config;
    options.v6_only =
        config ? std::ranges::any_of(config->services, has_ipv4)
               : std::ranges::any_of(lookup.action.generations, has_ipv4, &core::Generation::spec) ||
                     std::ranges::any_of(services_.all(),
                                         [&](const auto& each) { return has_ipv4(each.second.spec()); });
    const auto bound = listeners_.find(options.address);
    if (bound && bound->listener.options().v6_only && !options.v6_only)
      return error(
          "{} was bound for IPv6 alone, and must now take IPv4 too; stop the service, reload, and start it",
          options.address.text());
  }
  return releases_.add(std::move(release));
}

void Preparer::restore_settings(core::CommandId id) {
  if (const auto before = std::exchange(settings_before_reload_, std::nullopt)) {
    if (const auto restored = clients_.configure(*before); !restored)
      log_.write(logs::Level::error, logs::EventKind::reload, "", restored.error().message);
  }
  // Each state directory goes back to the user of its accepted generation, before that spawns again.
  for (const auto& [name, service] : services_.all()) {
    const auto accepted = releases_.find(name, service.state().generation);
    if (!accepted || !accepted->account) continue;
    clients_.hold(id);
    pool_.run_within(
        accepted->pool_key("spawn"), kLookupTimeLimit,
        [host = host_, accepted] {
          return static_cast<bool>(make_service_dir(*host, accepted->service, accepted->account));
        },
        [this, id](std::optional<bool>) { clients_.release(id); });
  }
}

}  // namespace kume::runtime
