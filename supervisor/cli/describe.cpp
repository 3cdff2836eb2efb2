#include <algorithm>

#include "cli/actions.h"
#include "cli/clusters.h"
#include "cli/output.h"
#include "cli/remote_service.h"
#include "cli/rows.h"
#include "cli/secrets.h"
#include "cli/shell_word.h"
#include "config/text.h"
#include "config/units.h"
#include "logs/directory.h"
#include "net/json_writer.h"

namespace kume::cli {
namespace {

using Facts = std::vector<std::pair<std::string_view, std::string>>;  // an empty value is left out

// As the file has it, so that no variable's value shows.
std::string command_text(const config::Command& command) {
  std::vector<std::string> words = command.words;
  for (std::string& word : words) word = shell_word(word);
  return command.line + config::join(words, " ");
}

std::string limits_text(const config::Process& process, const config::Policy& policy,
                        const rlimit& open_files) {
  const auto amount = [](uint64_t value) {
    return value == RLIM_INFINITY ? "unlimited" : std::to_string(value);
  };
  std::vector<config::Limit> limits = process.limits;
  if (std::ranges::count(limits, RLIMIT_NOFILE, &config::Limit::resource) == 0)
    limits.push_back({RLIMIT_NOFILE, open_files.rlim_cur, open_files.rlim_max});
  std::vector<std::string> parts;
  parts.reserve(limits.size());
  for (const auto& [resource, soft, hard] : limits) {
    parts.push_back(fmt::format("{} {}{}", config::limit_name(resource), amount(soft),
                                soft == hard ? "" : ":" + amount(hard)));
  }
  if (policy.max_memory) parts.push_back("max_memory " + config::size_text(*policy.max_memory));
  const config::Resources resources = process.resources.value_or(config::Resources{});
  if (resources.memory > 0) parts.push_back("resources.memory " + config::size_text(resources.memory));
  if (resources.millicores > 0)
    parts.push_back(fmt::format("resources.cpu {}", resources.millicores / 1000.0));
  if (resources.tasks > 0) parts.push_back(fmt::format("resources.tasks {}", resources.tasks));
  if (process.nice) parts.push_back(fmt::format("nice {}", *process.nice));
  return config::join(parts, ", ");
}

std::string sandbox_text(const config::Sandbox& sandbox) {
  const auto own_and = [](std::vector<std::string> paths, const char* always) {
    paths.insert(paths.begin(), always);
    return config::join(paths, ", ");
  };
  return fmt::format("writes {}; reads {}", own_and(sandbox.writable, "its state directory"),
                     sandbox.readable ? own_and(*sandbox.readable, "the system's files") : "everything");
}

std::string workers_text(const api::ServiceStatus& status) {
  const Totals totals = totals_of(status);
  std::string text =
      fmt::format("{} of {} ready, {} restarts", status.ready_pids().size(), status.wanted, totals.restarts);
  if (!totals.pids.empty()) text += fmt::format(", up {}, pid", span_text(totals.uptime));
  for (const int pid : totals.pids) text += fmt::format(" {}", pid);
  return text;
}

Facts facts_of(const RemoteService& service, bool secrets) {
  const auto& [status, setup] = service;
  const std::optional<runtime::Release>& release = setup.release;
  const config::Process& process = release ? release->process : setup.spec.process;
  const config::Policy& policy = setup.spec.policy;
  const std::string command = command_text(process.command);
  return {
      {"service", status.name},
      {"state", std::string(name_of(status.state))},
      {"note", notes_text(status)},
      {"workers", workers_text(status)},
      {"config", setup.host.runtime_dir.config},
      {"release", release_text(status)},
      {"command", secrets ? command : mask_words(command)},
      {"dir", release ? release->location.dir : process.dir},
      {"user", process.user.empty() ? Cluster{setup.host.runtime_dir}.user() : process.user},
      {"group", process.group},
      {"umask", fmt::format("{:03o}", process.umask.value_or(setup.umask))},
      {"listen", config::join(status.listen, ", ")},
      {"limits", limits_text(process, policy, setup.host.open_files)},
      {"sandbox", process.sandbox ? sandbox_text(*process.sandbox) : ""},
      {"schedule", policy.schedule},
      {"depends_on", config::join(policy.depends_on, ", ")},
      {"stop", fmt::format("{}, and SIGKILL after {}", config::signal_name(policy.stop_signal),
                           config::duration_text(policy.stop_timeout))},
      {"log", setup.spec.logs.files ? setup.spec.logs.dir + "/" + logs::log_name(status.name, 0) : ""},
      {"env_file", config::join(process.env_files, ", ")},
  };
}

Result<config::Environment> variables_of(runtime::ServiceSetup& setup, bool secrets) {
  if (!setup.has_variables) return error("only the supervisor's user and root may see it");
  KUME_TRY(become_supervisors_user(setup));
  KUME_TRY(complete_release(setup, true));
  if (setup.release->state_dir == "/")
    setup.release->state_dir = setup.host.state_dir + "/services/" + setup.spec.name;
  const config::Environment variables =
      KUME_TRY(runtime::Invocation(*setup.release, setup.host, 0).environment());
  return secrets ? variables : mask_variables(variables, setup.release->files);
}

void print_json(const Facts& facts, const Result<config::Environment>& variables) {
  net::JsonWriter out;
  out.open('{');
  for (const auto& [name, text] : facts) out.field(name, text.empty() ? std::nullopt : std::optional(text));
  if (variables) {
    out.key("environment").open('{');
    for (const auto& [name, value] : *variables) out.field(name, value);
    out.close('}');
  }
  print(out.close('}').line());
}

void print_text(const Facts& facts, const Result<config::Environment>& variables) {
  const auto label = [](std::string_view name) {
    return paint(fmt::format("{:<12}", name), Style::dim, use_colour());
  };
  for (const auto& [name, text] : facts) {
    if (!text.empty()) print(fmt::format("{} {}\n", label(name), config::printable(text)));
  }
  if (!variables) return;
  print(paint("environment", Style::dim, use_colour()) + '\n');
  for (const auto& [name, value] : *variables)
    print("  " + config::printable(fmt::format("{}={}", name, value)) + '\n');
}

}  // namespace

ExitStatus describe(const Arguments& arguments) {
  api::ClientResult<RemoteService> service = fetch_service(arguments);
  if (!service) return fail(service.error());
  const Facts facts = facts_of(*service, arguments.secrets);
  const Result<config::Environment> variables = variables_of(service->setup, arguments.secrets);
  arguments.json ? print_json(facts, variables) : print_text(facts, variables);
  if (variables) return ExitStatus::ok;
  return fail(arguments.secrets ? ExitStatus::failed : ExitStatus::ok,
              "the environment is left out: " + variables.error().message);
}

}  // namespace kume::cli
