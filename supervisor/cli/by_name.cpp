#include "cli/by_name.h"

#include <unistd.h>

#include <algorithm>

#include "api/selection.h"
#include "cli/clusters.h"
#include "cli/output.h"
#include "cli/shell_word.h"
#include "config/text.h"
#include "runtime/run.h"

namespace kume::cli {
namespace {

using Names = std::vector<std::string>;

struct Candidate {
  Cluster cluster;
  Names names;

  const std::string& config() const { return cluster.runtime_dir.config; }
  bool has_all(const Names& globs) const { return static_cast<bool>(api::check_selection(globs, names)); }
  bool has_any(const Names& globs) const {
    return std::ranges::any_of(names, [&](const std::string& name) { return api::is_selected(globs, name); });
  }
};
using Candidates = std::vector<Candidate>;

// A cluster that does not answer still counts, or a command meant for it would go to another with that name.
// Another user's file is not read with our rights.
Names names_in(const Cluster& cluster) {
  if (!cluster.trouble.empty() && cluster.runtime_dir.owner == ::geteuid())
    return names_in_file(cluster.runtime_dir.config);
  Names names;
  for (const api::ServiceStatus& service : cluster.status.services) names.push_back(service.name);
  return names;
}

Candidates all_candidates() {
  Candidates candidates;
  for (Cluster& cluster : ask_clusters(os::list_runtime_dirs(), Detail::names)) {
    Names names = names_in(cluster);
    candidates.push_back({std::move(cluster), std::move(names)});
  }
  if (::geteuid() == 0 && !os::find_runtime_dir(kSystemConfig))
    candidates.push_back({{{.config = kSystemConfig}}, names_in_file(kSystemConfig)});
  return candidates;
}

Candidates having(Candidates candidates, const Names& globs) {
  std::erase_if(candidates, [&](const Candidate& each) { return !each.has_all(globs); });
  // A user who takes a name must not break the scripts that use it for the system's service.
  const auto is_roots = [](const Candidate& each) { return each.cluster.runtime_dir.owner == 0; };
  const auto is_system = [&](const Candidate& each) {
    return each.config() == kSystemConfig && is_roots(each);
  };
  if (::geteuid() == 0 && std::ranges::any_of(candidates, is_system))
    std::erase_if(candidates, std::not_fn(is_roots));
  return candidates;
}

std::string choices(const Candidates& candidates, const Names& globs) {
  std::string text;
  for (const Candidate& each : candidates) {
    Names matched = each.names;
    std::erase_if(matched, [&](const std::string& name) { return !api::is_selected(globs, name); });
    if (matched.empty()) continue;
    text += fmt::format("\n  -c {}  ({}, run by {})", config::printable(shell_word(each.config())),
                        config::join(matched, ", "), each.cluster.user());
  }
  return text;
}

api::ClientResult<std::string> only_one(const Candidates& found, const Names& globs) {
  const std::string wanted = config::quote(config::join(globs, " "));
  if (found.size() > 1) {
    return api::bad_request(error("{} is ambiguous: {} clusters have it. Choose one with:{}", wanted,
                                  found.size(), choices(found, globs)));
  }
  // Any user can run a cluster for any path, and the path is all that commands go by.
  const auto reached = os::find_runtime_dir(found[0].config());
  if (reached && reached->path != found[0].cluster.runtime_dir.path) {
    return api::bad_request(error("{} belongs to {}, but another user runs {} too; give the command as {}",
                                  wanted, found[0].cluster.user(), found[0].config(),
                                  found[0].cluster.user()));
  }
  return found[0].config();
}

// What `run` started belongs to no directory, so it is found from here too. Another file's service is not.
api::ClientResult<std::string> from_project(const std::string& config, const Names& globs) {
  const auto is_glob = [](const std::string& word) { return word.find_first_of("*?[") != std::string::npos; };
  if (std::ranges::any_of(globs, is_glob) || Candidate{{}, services_of(config)}.has_any(globs) ||
      Candidate{{}, names_in_file(config)}.has_any(globs)) {
    return config;
  }
  const Candidates found = having(all_candidates(), globs);
  Candidates runs = found;
  std::erase_if(runs, [](const Candidate& each) { return !os::runs_one_command(each.cluster.runtime_dir); });
  if (!runs.empty()) return only_one(found, globs);
  if (!found.empty())
    print_stderr(fmt::format("note: here, commands go to {}. For another cluster, add:{}", config,
                             choices(found, globs)));
  return config;
}

api::ClientError not_found(const Candidates& candidates, const Names& globs) {
  Names all;
  std::string silent;
  for (const Candidate& each : candidates) {
    all.insert(all.end(), each.names.begin(), each.names.end());
    if (each.names.empty() && !each.cluster.trouble.empty())
      silent +=
          fmt::format("\n  could not ask {}: {}", config::printable(each.config()), each.cluster.trouble);
  }
  const auto unknown =
      std::ranges::find_if(globs, [&](const auto& glob) { return !api::check_selection({glob}, all); });
  if (unknown == globs.end()) {
    return api::bad_request(error("these services are in different clusters; give a command for each:{}",
                                  choices(candidates, globs)));
  }
  return api::ClientError(error("no supervisor is running a service {}{}{}", config::quote(*unknown),
                                config::suggestion(*unknown, all, "; `ls` shows what is running"), silent),
                          api::ClientError::Kind::no_supervisor);
}

}  // namespace

api::ClientResult<std::string> config_with(const Arguments& arguments, const Names& globs) {
  const std::string config = arguments.config();
  if (globs.empty() || arguments.names_config()) return config;
  if (config != kSystemConfig && is_in_use(config)) return from_project(config, globs);
  const Candidates candidates = all_candidates();
  if (const Candidates found = having(candidates, globs); !found.empty()) return only_one(found, globs);
  // The system's cluster may know the name from its logs, and otherwise says itself what it has.
  const auto has_some = [&](const Candidate& each) { return each.config() != config && each.has_any(globs); };
  if (config == kSystemConfig && std::ranges::none_of(candidates, has_some)) return config;
  return not_found(candidates, globs);
}

void choose_cluster(Arguments& arguments, const Names& globs) {
  if (globs.empty()) return;
  const api::ClientResult<std::string> config = config_with(arguments, globs);
  if (config) {
    arguments.config_option = *config;
  } else {
    arguments.lookup_error = config.error().message;
    arguments.nothing_found = config.error().kind == api::ClientError::Kind::no_supervisor;
  }
}

Names names_in_file(const std::string& config) {
  Names names;
  if (const Result<config::Config> loaded = runtime::load_config(config)) {
    for (const config::Service& service : loaded->services) names.push_back(service.name);
  }
  return names;
}

Names services_of(const std::string& config) {
  const std::vector<Cluster> running = ask_cluster_of(config, Detail::names);
  return running.empty() ? names_in_file(config) : names_in(running[0]);
}

}  // namespace kume::cli
