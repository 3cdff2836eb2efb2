#include "cli/clusters.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <thread>

#include "api/wire.h"
#include "common/file.h"
#include "logs/text.h"

namespace kume::cli {
namespace {

constexpr std::chrono::seconds kAnswerTimeout{3};

// The list of log directories is the cheapest answer that names every service, and 0.1.1 gives it too.
api::ClientResult<api::Status> names_from(const api::Client& client) {
  const std::string document = KUME_TRY(client.get("/api/log-dirs"));
  const std::vector<api::LogDir> dirs = KUME_TRY(api::parse_log_dirs(document));
  api::Status status;
  status.services.reserve(dirs.size());
  for (const api::LogDir& dir : dirs) {
    if (!dir.service.empty()) status.services.push_back({.name = logs::terminal_safe(dir.service)});
  }
  return status;
}

std::optional<Cluster> ask(const os::RuntimeDir& runtime_dir, Detail detail) {
  const uid_t caller = ::geteuid();
  const bool ours = caller == 0 || caller == runtime_dir.owner;
  if (!ours && ::access(runtime_dir.control_socket().c_str(), W_OK) != 0) return std::nullopt;
  Cluster cluster{runtime_dir};
  const api::Client client(runtime_dir);
  const bool lacks_config = runtime_dir.config.empty();  // Kume 0.1.1 leaves no link to it
  if (auto status =
          detail == Detail::all || lacks_config ? client.status("/api/status") : names_from(client)) {
    cluster.status = *std::move(status);
    if (lacks_config) cluster.runtime_dir.config = cluster.status.supervisor.config;
    return cluster;
  } else {
    cluster.trouble = status.error().message;
  }
  switch (os::presence(runtime_dir)) {
    case os::Presence::none:
      return std::nullopt;
    case os::Presence::supervised:
      break;
    case os::Presence::unsupervised:
      cluster.trouble = "its supervisor has died; start it again to adopt the workers, or use `shutdown`";
      break;
    case os::Presence::abandoned:
      if (!path_exists(runtime_dir.config)) return std::nullopt;
      cluster.trouble = "its supervisor and keeper have died; start it again, or use `shutdown`";
  }
  return cluster;
}

}  // namespace

std::string Cluster::user() const {
  // Each look-up may ask a directory server.
  static std::map<uid_t, std::string> names;
  const auto [entry, is_new] = names.try_emplace(runtime_dir.owner);
  if (is_new) {
    const passwd* account = ::getpwuid(runtime_dir.owner);
    entry->second = account != nullptr ? account->pw_name : std::to_string(runtime_dir.owner);
  }
  return entry->second;
}

std::vector<Cluster> ask_clusters(const std::vector<os::RuntimeDir>& runtime_dirs, Detail detail) {
  // The threads are never joined, so a supervisor that is stuck, or answers slowly on purpose, holds up
  // nobody.
  std::vector<std::future<std::optional<Cluster>>> answers;
  for (const os::RuntimeDir& runtime_dir : runtime_dirs) {
    std::packaged_task<std::optional<Cluster>()> task(
        [runtime_dir, detail] { return ask(runtime_dir, detail); });
    answers.push_back(task.get_future());
    std::thread(std::move(task)).detach();
  }
  const TimePoint deadline = Clock::now() + kAnswerTimeout;
  std::vector<Cluster> clusters;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].wait_until(deadline) != std::future_status::ready) {
      clusters.push_back({runtime_dirs[i], {}, fmt::format("no answer in {}s", kAnswerTimeout.count())});
    } else if (std::optional<Cluster> cluster = answers[i].get()) {
      clusters.push_back(*std::move(cluster));
    }
  }
  std::ranges::sort(clusters, {}, [](const Cluster& each) -> auto& { return each.runtime_dir.config; });
  return clusters;
}

std::vector<os::RuntimeDir> own_clusters() {
  std::vector<os::RuntimeDir> found = os::list_runtime_dirs();
  std::erase_if(found, [](const os::RuntimeDir& each) {
    if (each.owner != ::geteuid()) return true;
    const os::Presence presence = os::presence(each);
    return presence == os::Presence::none ||
           (presence == os::Presence::abandoned && !path_exists(each.config));
  });
  return found;
}

std::vector<Cluster> ask_cluster_of(const std::string& config, Detail detail) {
  const std::optional<os::RuntimeDir> runtime_dir = os::find_runtime_dir(config);
  return runtime_dir ? ask_clusters({*runtime_dir}, detail) : std::vector<Cluster>();
}

}  // namespace kume::cli
