#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "config/reference.h"
#include "drill/drill.h"
#include "import/import.h"
#include "runtime/run.h"
#include "server/server.h"

// The commands that other parts of the program carry out.
namespace kume::cli {

// The supervisor may exit with any status, such as that of an essential service.
ExitStatus supervise(const Arguments& arguments) {
  const std::string config = arguments.config();
  if (!arguments.names_config() && !is_in_use(config))
    print_stderr("note: `init` writes a kume.yaml, `-c Procfile` runs a Procfile, and `run` needs no file");
  return static_cast<ExitStatus>(runtime::run(config, arguments.detach));
}

ExitStatus check(const Arguments& arguments) {
  const Result<runtime::Checked> checked = runtime::check_config(arguments.config());
  if (!checked) {
    print_stderr(checked.error().message);
    return ExitStatus::bad_input;
  }
  const auto& [config, missing, warnings, unenforceable] = *checked;
  for (const std::string& warning : warnings) print_stderr(warning);
  std::vector<std::string> faults = server::check_settings(config);
  faults.insert(faults.end(), unenforceable.begin(), unenforceable.end());
  for (const std::string& fault : faults) print_stderr(config.path + ": " + fault);
  for (const std::string& lack : missing) {
    print_stderr(
        fmt::format("{}: {}cannot start here: {}", config.path, arguments.strict ? "" : "warning: ", lack));
  }
  if (!faults.empty() || (arguments.strict && !missing.empty())) return ExitStatus::bad_input;
  const size_t count = config.services.size();
  print(safe_lines(fmt::format("{} is valid: {} service{}\n", config.path, count, count == 1 ? "" : "s")));
  return ExitStatus::ok;
}

ExitStatus import_file(const Arguments& arguments) {
  const Result<importer::Imported> imported = importer::import_file(arguments.operands[0], arguments.env);
  if (!imported) return fail(ExitStatus::bad_input, imported.error().message);
  print(imported->yaml);
  for (const std::string& note : imported->notes) print_stderr("note: " + note);
  return ExitStatus::ok;
}

ExitStatus schema(const Arguments& arguments) {
  print(arguments.markdown ? config::reference_markdown() : config::json_schema());
  return ExitStatus::ok;
}

ExitStatus run_drill(const Arguments& arguments) {
  const api::ClientResult<api::Client> client = find_supervisor(arguments);
  if (!client) return fail(client.error());
  const drill::Options options{.service = arguments.operands[0],
                               .path = arguments.path.empty() ? "/" : arguments.path,
                               .yes = arguments.yes,
                               .json = arguments.json};
  const api::ClientResult<bool> kept = drill::run(*client, options, [](std::string_view text) {
    print(text);
    flush_output();
  });
  if (!kept) return fail(kept.error());
  return *kept ? ExitStatus::ok : ExitStatus::failed;
}

}  // namespace kume::cli
