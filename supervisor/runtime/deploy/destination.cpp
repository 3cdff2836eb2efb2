#include "runtime/deploy/destination.h"

#include <algorithm>

#include "common/file.h"
#include "config/text.h"
#include "core/rollout.h"
#include "deploys/commit.h"
#include "deploys/lineage.h"
#include "logs/timestamp.h"
#include "runtime/words.h"

namespace kume::runtime {
namespace {

using deploys::Link;

struct Linked {
  const Deployed* service;
  Link link;
  std::string rest;  // of its directory, after the link
};
using Groups = std::map<std::string, std::vector<Linked>>;  // by link; the empty one has those without

Groups by_link(const std::vector<Deployed>& services, const HostInfo& host) {
  Groups groups;
  for (const Deployed& service : services) {
    const std::string dir = dir_of(service.name, *service.process, host);
    const Link link = deploys::find_link(dir, host.runtime_dir.config);
    groups[link.path].push_back({&service, link, dir.substr(link.written.size())});
  }
  return groups;
}

// Kume 0.1.1 kept only the directory that a generation runs in.
std::string root_of(const Release& release, const Linked& linked) {
  if (!release.link.path.empty()) return release.link.path == linked.link.path ? release.link.target : "";
  const std::string& dir = release.location.dir;
  return dir.ends_with(linked.rest) ? dir.substr(0, dir.size() - linked.rest.size()) : "";
}

std::vector<std::string> running_roots(const std::vector<Linked>& group) {
  std::vector<std::string> roots;
  for (const Linked& each : group) {
    if (each.service->lasting && each.service->accepted)
      roots.push_back(root_of(*each.service->accepted, each));
  }
  std::erase(roots, "");
  return roots;
}

Result<std::string> choose_link(const Command& command, Groups groups) {
  groups.erase("");
  // A directory that is missing may be a link that the first deploy is to make, but any real one goes first.
  const auto leads_nowhere = [](const auto& group) { return group.second[0].link.target.empty(); };
  const std::string given = command.link.empty() ? "" : with_real_parent(command.link);
  if (groups.contains(given)) return given;
  if (!std::ranges::all_of(groups, leads_nowhere)) std::erase_if(groups, leads_nowhere);
  std::vector<std::string> links;
  for (const auto& [link, group] : groups) links.push_back(link);
  if (links.empty())
    return error(
        "no service's `dir` goes through a symlink; set `dir: current`, and keep each release in a directory "
        "of its own");
  if (!given.empty())
    return error("{} is no service's release symlink; the choices are {}", command.link,
                 config::join(links, ", "));
  if (links.size() > 1)
    return error("there are several release symlinks, so name one with --link: {}",
                 config::join(links, ", "));
  return links[0];
}

Result<core::Move> for_deploy(const Command& command, const Groups& groups, const HostInfo& host) {
  core::Move move{KUME_TRY(choose_link(command, groups)), real_path(command.dir + "/")};
  if (move.dir.empty()) return errno_error("cannot deploy {}", command.dir);
  const std::string present = real_path(move.link);
  if (deploys::is_within(move.link, move.dir))
    return error("cannot deploy {}, as the symlink {} lies in it", move.dir, move.link);
  if (move.dir != present && (deploys::is_within(move.dir, present) || deploys::is_within(present, move.dir)))
    return error("cannot deploy {}, as it overlaps the present release, {}", move.dir, present);
  for (const Linked& each : groups.at(move.link)) {
    if (deploys::is_within(host.state_dir, each.link.written))
      return error("state_dir goes through {}, so a deploy would lose it; move it out of the release",
                   move.link);
    if (real_path(move.dir + each.rest + "/").empty())
      return errno_error("{}: cannot enter the directory {}{}", each.service->name, move.dir, each.rest);
    move.services[each.service->name] = 0;
  }
  return move;
}

// Without a link, a service can go back only to the generation that it still holds.
Result<core::Move> back_without_link(const std::vector<Linked>& group, bool any) {
  core::Move move;
  std::vector<std::string> names;
  for (const Linked& each : group) {
    const Deployed& service = *each.service;
    const bool unsettled = service.rolling || service.refused;
    const bool can = service.accepted && (unsettled || service.previous);
    if (any ? !can : !service.named) continue;
    if (!can)
      return error(
          "{} has no earlier release to go back to; to keep them, deploy through a symlink such as `dir: "
          "current`",
          service.name);
    move.services[service.name] = (unsettled ? service.accepted : service.previous)->generation;
    names.push_back(service.name);
  }
  if (names.empty()) return error("no service has an earlier release to go back to");
  if (any && names.size() > 1) return error("name the services to roll back: {}", config::join(names, ", "));
  return move;
}

Result<core::Move> for_rollback(const Command& command, Groups groups, const HostInfo& host) {
  const bool any = command.services.empty();
  std::erase_if(groups, [&](const auto& group) {
    return !any && std::ranges::none_of(group.second, [](const Linked& each) { return each.service->named; });
  });
  if (groups.size() == 1 && groups.contains("") && command.link.empty())
    return back_without_link(groups[""], any);
  if (!any && groups.size() > 1)
    return error("these services do not share a release symlink; roll them back one at a time");
  core::Move move{KUME_TRY(choose_link(command, groups))};
  const std::vector<Linked>& group = groups.at(move.link);

  const std::string present = real_path(move.link);
  const std::vector<std::string> roots = running_roots(group);
  const Result<deploys::History> history = deploys::read_history(host.state_dir);
  const deploys::Lineage lineage = history ? deploys::lineages(*history)[move.link] : deploys::Lineage();
  const auto any_is = [&](bool Deployed::* so) {
    return std::ranges::any_of(group, [&](const Linked& each) { return each.service->*so; });
  };
  // A rollout, or a link that has got ahead of its services, only goes back to what they run.
  const bool run_one = !roots.empty() && std::ranges::count(roots, roots[0]) == std::ssize(roots);
  const bool ahead = run_one && (roots[0] != present || (any_is(&Deployed::rolling) && !lineage.unfinished));
  move.dir = ahead && !lineage.refused.contains(roots[0]) && real_path(roots[0]) == roots[0]
                 ? roots[0]
                 : lineage.latest_but(present);
  if (move.dir.empty() && (any_is(&Deployed::rolling) || any_is(&Deployed::refused))) move.dir = present;
  if (move.dir.empty() && !history) return history.error();
  if (move.dir.empty())
    return error("there is no earlier release behind {} that has passed and still exists; see `history`",
                 move.link);

  for (const Linked& each : group) {
    const auto runs_it = [&](const auto& release) { return release && root_of(*release, each) == move.dir; };
    const Deployed& service = *each.service;
    move.services[service.name] = runs_it(service.accepted)   ? service.accepted->generation
                                  : runs_it(service.previous) ? service.previous->generation
                                                              : 0;
  }
  return move;
}

// Nearly always a release holds the same settings, which spares the copy.
std::shared_ptr<const config::Process> shared_process(const core::Service& service,
                                                      const Releases& releases) {
  const auto release = releases.find(service.name(), service.state().generation);
  if (release && release->process == service.spec().process) return {release, &release->process};
  return std::make_shared<const config::Process>(service.spec().process);
}

}  // namespace

Result<std::vector<Deployed>> list_deployed(const core::Services& services, const Releases& releases,
                                            const Command& command) {
  const auto named = core::select(services, {.verb = command.verb, .services = command.services});
  if (!named) return Error{describe(std::vector{named.error()}, services).message};
  std::vector<Deployed> list;
  for (const core::Service* service : services.in_order()) {
    const std::string& name = service->name();
    const core::ServiceState& state = service->state();
    if (config::is_built_in(name)) continue;
    const bool trial =
        state.rollout && state.rollout->kind != core::Rollout::Kind::back && core::is_rolling(*service);
    list.push_back({name, shared_process(*service, releases), std::ranges::count(*named, name) > 0,
                    service->is_up() && !service->policy().oneshot, trial,
                    state.rejection && !state.rejection->going_back,
                    releases.find(name, core::settled_generation(*service)),
                    releases.find(name, state.previous)});
  }
  return list;
}

std::string dir_of(const std::string& service, const config::Process& process, const HostInfo& host) {
  Release release{.service = service, .process = process};
  if (auto files = config::read_env_files(process, host.host.environment)) release.files = *std::move(files);
  const auto dir = config::expand(process.dir, Invocation(release, host, 0, 0).variables());
  return dir ? *dir : "";
}

Link link_of(const std::string& service, const config::Process& process, const HostInfo& host) {
  return deploys::find_link(dir_of(service, process, host), host.runtime_dir.config);
}

Result<core::Move> find_destination(const Command& command, const std::vector<Deployed>& services,
                                    const HostInfo& host) {
  const Groups groups = by_link(services, host);
  core::Move move = KUME_TRY(command.verb == Command::Verb::deploy ? for_deploy(command, groups, host)
                                                                   : for_rollback(command, groups, host));
  if (!move.link.empty()) move.commit = deploys::find_commit(move.dir);
  move.id = logs::stamp(WallClock::now());
  return move;
}

std::string find_origin(const std::string& link, const std::string& dir,
                        const std::vector<Deployed>& services, const HostInfo& host) {
  const std::vector<std::string> roots = running_roots(by_link(services, host)[link]);
  const auto other = std::ranges::find_if(roots, [&](const std::string& root) { return root != dir; });
  return other != roots.end() ? *other : !roots.empty() ? dir : real_path(link);
}

}  // namespace kume::runtime
