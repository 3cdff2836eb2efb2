#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "config/reference.h"
#include "control/server.h"
#include "daemon/run.h"
#include "drill/drill.h"
#include "import/import.h"

// The commands that other parts of the program carry out.
namespace kume::cli {

int supervise(const Arguments& arguments) { return daemon::run(arguments.config(), arguments.detach); }

int check(const Arguments& arguments) {
  const Result<daemon::Checked> checked = daemon::check_config(arguments.config());
  if (!checked) {
    tell(checked.error().message);
    return kBadUsage;
  }
  const auto& [config, missing, warnings] = *checked;
  for (const std::string& warning : warnings) tell(warning);
  const std::vector<std::string> faults = control::find_faults(config);
  for (const std::string& fault : faults) tell(config.path + ": " + fault);
  for (const std::string& lack : missing) {
    tell(fmt::format("{}: {}cannot start here: {}", config.path, arguments.strict ? "" : "warning: ", lack));
  }
  if (!faults.empty() || (arguments.strict && !missing.empty())) return kBadUsage;
  const size_t count = config.services.size();
  print(safe_lines(fmt::format("{} is valid: {} service{}\n", config.path, count, count == 1 ? "" : "s")));
  return kDone;
}

int import_file(const Arguments& arguments) {
  const Result<importer::Imported> imported = importer::import_file(arguments.operands[0]);
  if (!imported) return fail(kBadUsage, imported.error().message);
  print(imported->yaml);
  for (const std::string& note : imported->notes) tell("note: " + note);
  return kDone;
}

int schema(const Arguments& arguments) {
  print(arguments.markdown ? config::reference_markdown() : config::json_schema());
  return kDone;
}

int run_drill(const Arguments& arguments) {
  const Result<control::Client> client = find_supervisor(arguments);
  if (!client) return fail(client.error());
  const drill::Options options{.service = arguments.operands[0],
                               .path = arguments.path.empty() ? "/" : arguments.path,
                               .yes = arguments.yes,
                               .json = arguments.json};
  const Result<bool> kept = drill::run(*client, options, [](std::string_view text) {
    print(text);
    flush_output();
  });
  if (!kept) return fail(kept.error());
  return *kept ? kDone : kFailed;
}

}  // namespace kume::cli
