#include <fcntl.h>

#include "core/steps.h"
#include "daemon/supervisor.h"

namespace kume::daemon {

Result<> Supervisor::configure_server(const config::Config& config) {
  if (!server_) return {};
  return server_->configure(KUME_TRY(server::prepare_settings(config)));
}

Result<> Supervisor::open_server(bool with_status) {
  server_ = KUME_TRY(server::Server::open(*this, claim_.runtime_dir));
  if (!with_status) return {};
  // The workers matter more than the status page.
  if (const auto configured = configure_server(context_.root.config); !configured) {
    context_.journal.write(logs::Level::error, logs::EventKind::status, "", configured.error().message);
  }
  return {};
}

void Supervisor::adopt_activated() {
  for (const Fd& socket : activated_) {
    const auto address = local_address(socket.get());
    if (!address) continue;
    std::vector<Fd> copy;
    copy.emplace_back(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    sockets_.adopt(
        os::Listener::adopt({.address = *address, .backlog = SOMAXCONN, .inherited = true}, std::move(copy)));
  }
}

// A mount or an address may come late as the machine boots.
void Supervisor::retry_boot() {
  for (const auto& [name, service] : context_.cluster.services()) {
    if (service.header().generation != 0 || service.header().mode != core::Mode::ended) continue;
    if (!boot_timer_.armed()) boot_timer_.after(kBootRetry);
    if (operations_.empty()) planner_.retry_boot(name);
  }
  // A reload that is undone may leave such a service again.
  if (!operations_.empty()) boot_timer_.after(kBootRetry);
}

Result<> Supervisor::start(const config::Config& config) {
  context_.root = {.config = config,
                   .default_state_dir = context_.surroundings.host.state_dir,
                   .pid = ::getpid(),
                   .started = Clock::now()};
  context_.root.config.services.clear();
  adopt_activated();

  const auto begin = [&]() -> Result<> {
    KUME_TRY(context_.journal.open(context_.keeper, {}, {}));
    KUME_TRY(open_server(false));
    boot_timer_.after(kBootRetry);
    KUME_TRY(planner_.boot(config));
    std::vector<std::string> names;
    for (const core::Service* service : context_.cluster.in_order()) {
      if (!service->is_down()) names.push_back(service->name());
    }
    start_up_.emplace(std::vector{core::steps::await(names)});
    save(context_.keeper, context_.root);
    save_changes();
    return context_.keeper.start();
  };
  if (const auto begun = begin(); !begun) {
    context_.cluster.kill_all();
    context_.cluster.step(Clock::now());
    releases_.prune_all();
    if (context_.keeper.pid()) context_.keeper.quit();
    return Error{begun.error().message, begun.error().code == kBadInput ? kBadInput : kFailed};
  }
  context_.journal.write(
      logs::Level::info, logs::EventKind::supervisor, "",
      fmt::format("Kume {} started as pid {} on {}", KUME_VERSION, ::getpid(), claim_.runtime_dir.config));
  return {};
}

Result<> Supervisor::adopt(keeper::Inheritance inheritance, Purpose purpose) {
  auto restored = restore(std::move(inheritance.records));
  if (!restored) {
    return Error{restored.error().message +
                     "; start the version that made it, or end the workers with `shutdown --kill`",
                 kFailed};
  }
  Saved& saved = *restored;
  Root& root = context_.root = std::move(saved.root);
  context_.surroundings.host.state_dir = root.default_state_dir;
  if (purpose == Purpose::upgrade) {
    ++root.upgrades;
  } else {
    root = {root.config, root.default_state_dir, ::getpid(),        Clock::now(),
            0,           std::nullopt,           root.shutting_down};
  }
  const auto upgraded_at = std::exchange(root.upgraded_at, std::nullopt);
  save(context_.keeper, root);
  root.upgraded_at = upgraded_at;

  std::vector<std::string> names;
  for (auto& [name, service] : saved.services) {
    context_.cluster.add(std::move(service.spec), std::move(service.header), std::move(service.slots));
    if (purpose == Purpose::recover) context_.cluster.edit(name).resume(Clock::now());
    if (!context_.cluster.find(name)->is_down()) names.push_back(name);
  }
  for (os::Listener& listener : saved.listeners) sockets_.adopt(std::move(listener));
  adopt_activated();
  for (Release& release : saved.releases) releases_.adopt(std::move(release));
  const std::vector<core::Action> unfinished = workers_.adopt(std::move(saved.processes));

  const auto take_charge = [&]() -> Result<> {
    KUME_TRY(context_.journal.open(context_.keeper, std::move(saved.event_pipe), std::move(saved.spool)));
    KUME_TRY(open_server(purpose != Purpose::shut_down));
    save_changes();
    return context_.keeper.start(inheritance);
  };
  if (const auto taken = take_charge(); !taken) return Error{taken.error().message, kFailed};

  context_.journal.write(logs::Level::info,
                         purpose == Purpose::upgrade ? logs::EventKind::upgrade : logs::EventKind::adopt, "",
                         fmt::format("Kume {} as pid {} has adopted {} running workers", KUME_VERSION,
                                     ::getpid(), workers_.running()));
  perform(unfinished);
  releases_.prune_all();
  if (purpose == Purpose::shut_down || root.shutting_down) {
    root.shutting_down = true;
    save(context_.keeper, root);
    context_.cluster.shut_down(0);
    finishing_shutdown_ = purpose == Purpose::recover;
    return {};
  }
  start_up_.emplace(std::vector{core::steps::await(names)});
  boot_timer_.after(Duration::zero());
  if (purpose == Purpose::upgrade) return {};

  reloading_at_start_ = true;
  operations_.submit(
      {.verb = api::Command::Verb::reload},
      {[](const std::string&) {},
       [this](const api::Outcome& outcome) {
         reloading_at_start_ = false;
         if (outcome.status != ExitStatus::ok && outcome.status != ExitStatus::done_with_losses)
           start_up_failure_ = {
               "the running workers were adopted, but the file was not applied:\n" + outcome.message,
               outcome.last_lines};
         context_.loop.post([] {});  // another turn, in which start-up can end
       }});
  return {};
}

}  // namespace kume::daemon
