#include <algorithm>

#include "api/wire.h"
#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/rows.h"

namespace kume::cli {
namespace {

void print_lines(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) print(line + '\n');
}

void print_tables(const api::Status& cluster) {
  const bool colour = use_colour();
  if (const auto state = cluster.supervisor.state; state != api::SupervisorState::running)
    print_lines({paint(fmt::format("The supervisor is {}", name_of(state)), Style::yellow, colour), ""});
  print_lines(service_table(cluster).lines(colour));
  Table workers = worker_table();
  for (const api::ServiceStatus& service : cluster.services) add_workers(workers, service);
  if (const auto lines = workers.lines(colour); lines.size() > 1) {
    print("\n");
    print_lines(lines);
  }
  for (const api::ServiceStatus& service : cluster.services) print_lines(trouble_lines(service, colour));
}

}  // namespace

ExitStatus status(const Arguments& arguments) {
  const auto document = get_for_services(arguments, arguments.json ? "/durum" : "/api/status");
  if (!document) return fail(document.error());
  const Result<api::Status> cluster = api::parse_status(*document);
  if (!cluster) return fail(ExitStatus::failed, cluster.error().message);
  if (arguments.json) {
    print(*document);
  } else if (arguments.names) {
    for (const api::ServiceStatus& service : cluster->services) print(service.name + '\n');
  } else {
    print_tables(*cluster);
  }
  return std::ranges::all_of(cluster->services, &api::ServiceStatus::as_configured) ? ExitStatus::ok
                                                                                    : ExitStatus::failed;
}

ExitStatus dashboard(const Arguments& arguments) {
  const auto answer = get(arguments, "/api/dashboard");
  if (!answer) return fail(answer.error());
  const Result<std::string> url = api::parse_string_field(*answer, "url");
  if (!url) return fail(ExitStatus::failed, url.error().message);
  print(safe_lines(*url) + '\n');
  return ExitStatus::ok;
}

}  // namespace kume::cli
