#include <algorithm>

#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/rows.h"
#include "control/wire.h"

namespace kume::cli {
namespace {

void print_lines(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) print(line + '\n');
}

void print_tables(const View& view) {
  const bool colour = use_colour();
  if (view.state != "running")
    print_lines({paint("The supervisor is " + view.state, Style::yellow, colour), ""});
  print_lines(service_table(view).lines(colour));
  Table workers = worker_table();
  for (const View::Service& service : view.services) add_workers(workers, service);
  if (const auto lines = workers.lines(colour); lines.size() > 1) {
    print("\n");
    print_lines(lines);
  }
  for (const View::Service& service : view.services) print_lines(trouble_lines(service, colour));
}

}  // namespace

int status(const Arguments& arguments) {
  const Result<std::string> document =
      ask_about_services(arguments, arguments.json ? "/durum" : "/api/status");
  const Result<View> view = document ? parse_view(*document) : document.error();
  if (!view) return fail(view.error());
  if (arguments.json) {
    print(*document);
  } else if (arguments.names) {
    for (const View::Service& service : view->services) print(service.name + '\n');
  } else {
    print_tables(*view);
  }
  const bool well = std::all_of(view->services.begin(), view->services.end(),
                                [](const View::Service& service) { return service.as_configured; });
  return well ? kDone : kFailed;
}

int dashboard(const Arguments& arguments) {
  const Result<std::string> answer = ask(arguments, "/api/dashboard");
  const Result<std::string> url = answer ? control::parse_string_field(*answer, "url") : answer;
  if (!url) return fail(url.error());
  print(safe_lines(*url) + '\n');
  return kDone;
}

}  // namespace kume::cli
