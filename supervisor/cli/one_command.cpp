#include <unistd.h>

#include "cli/actions.h"
#include "cli/by_name.h"
#include "cli/clusters.h"
#include "cli/output.h"
#include "common/file.h"
#include "config/source.h"
#include "config/templates.h"
#include "config/text.h"
#include "net/json_writer.h"
#include "runtime/run.h"

namespace kume::cli {
namespace {

std::string name_of(const std::string& program) {
  std::string name = program.substr(program.rfind('/') + 1, 48);
  std::erase_if(name,
                [](unsigned char c) { return std::isalnum(c) == 0 && c != '_' && c != '-' && c != '.'; });
  name.erase(0, name.find_first_not_of("_-."));
  return name.empty() ? "app" : name;
}

// In the file, a relative path would start at the file's own directory.
std::string address_setting(const std::string& address) {
  const bool path = address.starts_with("unix:") && address.size() > 5;
  return config::literal(path ? "unix:" + os::absolute_path(address.substr(5)) : address);
}

// JSON, which is YAML too.
std::string configuration(const Arguments& arguments, const std::string& name, const std::string& dir) {
  net::JsonWriter out;
  out.open('{');
  if (!arguments.status.empty()) {
    out.key("status").open('{').field("listen", address_setting(arguments.status)).close('}');
  }
  out.key("services")
      .open('{')
      .key(name)
      .open('{')
      .field("dir", config::literal(dir))
      .key("command")
      .open('[');
  for (const std::string& word : arguments.operands) out.value(config::literal(word));
  out.close(']');
  if (!arguments.workers.empty()) out.field("workers", config::literal(arguments.workers));
  if (!arguments.overlap.empty()) out.field("overlap", config::literal(arguments.overlap));
  if (!arguments.input.empty()) out.field("stdin", config::literal(arguments.input));
  if (arguments.tty) out.field("tty", true);
  if (!arguments.watch.empty()) {
    out.key("watch").open('[');
    for (const std::string& glob : arguments.watch) out.value(config::literal(glob));
    out.close(']');
  }
  if (!arguments.listen.empty()) {
    out.key("listen").open('[');
    for (const std::string& address : arguments.listen) out.value(address_setting(address));
    out.close(']');
  }
  return out.close('}').close('}').close('}').line();
}

// Someone who changes a command line and runs it again may expect the first to be replaced.
void note_runs_with_same_name(const std::string& path, const std::string& name) {
  for (const os::RuntimeDir& other : own_clusters()) {
    if (other.config == path || !os::runs_one_command(other) ||
        names_in_file(other.config) != std::vector{name})
      continue;
    print_stderr(fmt::format(
        "note: another {0} goes on running, so commands for either need -c. To end it: {1} -c {2} delete {0}",
        name, program_name(), other.config));
  }
}

ExitStatus supervise_file(const std::string& path, const std::string& name, bool detach) {
  const Result<runtime::Checked> checked = runtime::check_config(path, true);
  if (!checked) return fail(ExitStatus::bad_input, checked.error().message);
  if (!checked->missing.empty()) return fail(ExitStatus::bad_input, checked->missing.front());
  if (const auto running = ask_cluster_of(path, Detail::all); !running.empty() && running[0].trouble.empty())
    return fail(
        ExitStatus::failed,
        fmt::format("another supervisor (pid {0}) is already running this command as {1}; `restart {1}` "
                    "restarts it, and `delete {1}` ends it",
                    running[0].status.supervisor.pid, name));
  print(
      fmt::format("Running as the service {2}. Address it with, for example:\n  {0} -c {1} status\n"
                  "  {0} restart {2}\n",
                  program_name(), path, name));
  flush_output();
  return static_cast<ExitStatus>(runtime::run(path, detach));
}

}  // namespace

ExitStatus run_one_command(const Arguments& arguments) {
  if (!arguments.config_option.empty())
    return fail(ExitStatus::bad_input, "run makes its own configuration, so it takes no -c");
  const std::string dir = os::absolute_path(".");
  const std::string given =
      config::join(arguments.operands, " ") + " " + config::join(arguments.listen, " ") + dir;
  if (logs::valid_utf8(given) != given) {
    return fail(ExitStatus::bad_input, "the arguments and the working directory's name must be UTF-8");
  }
  const std::string name = arguments.name.empty() ? name_of(arguments.operands[0]) : arguments.name;
  const std::string text = configuration(arguments, name, dir);
  const Result<std::string> root = os::runtime_root();
  if (!root) return fail(ExitStatus::failed, root.error().message);
  const std::string path = fmt::format("{}/run-{}.yaml", *root, os::instance_name(text));
  if (const Result<> written = replace_file(path, text, 0600); !written)
    return fail(ExitStatus::failed, written.error().message);

  if (!arguments.name.empty()) note_runs_with_same_name(path, name);
  const ExitStatus status = supervise_file(path, name, arguments.detach);
  if (!os::find_runtime_dir(path)) ::unlink(path.c_str());
  return status;
}

}  // namespace kume::cli
