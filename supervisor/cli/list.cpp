
#include "api/selection.h"
#include "cli/actions.h"
#include "cli/clusters.h"
#include "cli/output.h"
#include "cli/rows.h"
#include "config/text.h"
#include "net/json_writer.h"

namespace kume::cli {
namespace {

void print_table(const std::vector<Cluster>& clusters) {
  Table table = machine_table();
  for (const Cluster& cluster : clusters) {
    const std::string user = config::printable(cluster.user());
    for (const api::ServiceStatus& service : cluster.status.services)
      add_service(table, service, user, config::printable(cluster.runtime_dir.config));
  }
  const std::vector<std::string> lines = table.lines(use_colour());
  if (lines.size() == 1) return print_stderr("no services");
  for (const std::string& line : lines) print(line + '\n');
}

void print_json(const std::vector<Cluster>& clusters) {
  net::JsonWriter out;
  out.open('[');
  for (const Cluster& cluster : clusters) {
    const std::string user = cluster.user();
    for (const api::ServiceStatus& service : cluster.status.services) {
      const Totals totals = totals_of(service);
      out.open('{').field("name", service.name).field("state", name_of(service.state));
      out.field("as_configured", service.as_configured).field("ready", service.ready_pids().size());
      out.field("wanted", service.wanted).field("pids", totals.pids).field("restarts", totals.restarts);
      out.field("uptime_s", seconds(totals.uptime)).field("cpu_percent", totals.cpu_percent);
      out.field("rss_bytes", totals.rss_bytes).field("listen", service.listen);
      if (const auto& release = service.release) {
        out.key("release").open('{').field("dir", release->dir).field("name", release->name);
        out.field("commit", release->commit).close('}');
      } else {
        out.field("release", std::nullopt);
      }
      out.field("user", user).field("config", cluster.runtime_dir.config).close('}');
    }
  }
  print(out.close(']').line());
}

}  // namespace

ExitStatus list(const Arguments& arguments) {
  std::vector<Cluster> clusters = arguments.config_option.empty()
                                      ? ask_clusters(os::list_runtime_dirs(), Detail::all)
                                      : ask_cluster_of(arguments.config(), Detail::all);
  for (Cluster& cluster : clusters) {
    std::erase_if(cluster.status.services, [&](const api::ServiceStatus& each) {
      return !api::is_selected(arguments.operands, each.name);
    });
    for (size_t i = 0; arguments.names && i < cluster.status.services.size(); ++i)
      print(config::printable(cluster.status.services[i].name) + '\n');
  }
  if (!arguments.names) arguments.json ? print_json(clusters) : print_table(clusters);
  for (const auto& [runtime_dir, status, trouble] : clusters) {
    const std::string& name = runtime_dir.config.empty() ? runtime_dir.path : runtime_dir.config;
    if (!trouble.empty()) print_stderr(fmt::format("not listed: {}: {}", config::printable(name), trouble));
  }
  return ExitStatus::ok;
}

}  // namespace kume::cli
