#include <algorithm>

#include "cli/actions.h"
#include "cli/by_name.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/units.h"
#include "config/text.h"

namespace kume::cli {

ExitStatus delete_service(const Arguments& arguments) {
  const std::string config = arguments.config();
  const std::string& name = arguments.operands[0];
  // Workers whose supervisor has died can be ended too.
  const auto client = config.empty() ? find_supervisor(arguments) : api::Client::find(config);
  if (!client) return fail(client.error());
  if (!os::runs_one_command(client->runtime_dir())) {
    return fail(
        ExitStatus::bad_input,
        fmt::format("the services of {} come from that file: take {} out of it, then use `reload --prune`. "
                    "`stop` stops a service, and `shutdown` all of them",
                    config, config::quote(name)));
  }
  if (std::ranges::count(services_of(config), name) == 0)
    return fail(ExitStatus::bad_input, fmt::format("{} has no service {}", config, config::quote(name)));
  const bool starts_at_boot =
      client->runtime_dir().owner == ::geteuid() && !installed_units("*", config).empty();
  const ExitStatus undone =
      starts_at_boot ? startup({.config_option = config, .undo = true}) : ExitStatus::ok;
  return undone == ExitStatus::ok ? shutdown(arguments) : undone;
}

}  // namespace kume::cli
