#include <poll.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <thread>

#include "api/wire.h"
#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "common/environment.h"
#include "config/text.h"
#include "config/units.h"
#include "os/unix_socket.h"
#include "runtime/run.h"

// The commands that change something.
namespace kume::cli {
namespace {

using namespace std::chrono_literals;
using api::Command;
using api::Outcome;

api::ClientResult<Outcome> send(const api::Client& client, const Command& command) {
  if (::isatty(STDERR_FILENO) == 0) return client.send(command);
  return client.send(command, print_stderr);
}

ExitStatus report(const api::ClientResult<Outcome>& outcome) {
  if (!outcome) return fail(outcome.error());
  std::vector<std::string> lines;
  if (!outcome->message.empty()) lines.emplace_back(config::trim(outcome->message));
  if (!outcome->last_lines.empty()) lines.emplace_back("The failed worker's last output:");
  for (const std::string& line : outcome->last_lines) lines.push_back("  | " + line);
  if (lines.empty()) return outcome->status;
  const std::string text = config::join(lines, "\n");
  outcome->status == ExitStatus::ok ? print(safe_lines(text) + '\n') : print_stderr(text);
  return outcome->status;
}

ExitStatus run_command(const Arguments& arguments, const Command& command) {
  const api::ClientResult<api::Client> client = find_supervisor(arguments);
  const api::ClientResult<Outcome> outcome = client ? send(*client, command) : client.error();
  if (!arguments.json) return report(outcome);
  const Outcome whole = outcome ? *outcome : Outcome{fail(outcome.error()), outcome.error().message};
  print(api::outcome_json(whole));
  return whole.status;
}

Result<int> worker_number(std::string_view what, const std::string& text) {
  const std::optional<uint64_t> number = whole_number(text);
  if (number && *number <= config::kMaxWorkers) return static_cast<int>(*number);
  return error("{} must be a whole number from 0 to {}, not {}", what, config::kMaxWorkers,
               config::quote(text));
}

ExitStatus run_on_workers(const Arguments& arguments, Command command) {
  if (!arguments.worker.empty()) {
    const Result<int> slot = worker_number("--worker", arguments.worker);
    if (!slot) return fail(ExitStatus::bad_input, slot.error().message);
    command.slot = *slot;
  }
  return run_command(arguments, command);
}

ExitStatus run_on_services(const Arguments& arguments, Command::Verb verb) {
  if (arguments.operands.empty() != arguments.all) {
    return fail(ExitStatus::bad_input, api::verb_name(verb) + " needs either a SERVICE or --all");
  }
  return run_on_workers(
      arguments,
      {.verb = verb, .services = arguments.operands, .all = arguments.all, .parallel = arguments.parallel});
}

// From the current directory, and without a slash at its end, which would lead through a symlink.
std::string absolute(const std::string& path) {
  std::error_code ignored;
  const std::string whole = path.empty() ? "" : std::filesystem::absolute(path, ignored);
  return whole.substr(0, std::max<size_t>(whole.find_last_not_of('/') + 1, 1));
}

api::ClientResult<Outcome> upgrade_and_wait(const api::Client& client) {
  const int before = KUME_TRY(client.status("/durum")).supervisor.upgrades;
  Outcome outcome = KUME_TRY(send(client, {.verb = Command::Verb::upgrade}));
  if (outcome.status != ExitStatus::ok) return outcome;
  for (const TimePoint deadline = Clock::now() + 60s; Clock::now() < deadline;
       std::this_thread::sleep_for(5ms)) {
    const auto now = client.status("/durum");
    if (now && now->supervisor.upgrades > before) return outcome;
    if (!now && now.error().kind == api::ClientError::Kind::no_supervisor) {
      return error(
          "the new binary ended instead of taking over; see its output, and `status` for the workers");
    }
  }
  return error("the new binary has not taken over within a minute");
}

void await_exit(const Fd& process, const os::RuntimeDir& runtime_dir) {
  while (process ? !os::wait_for(process.get(), POLLIN, -1)
                 : os::presence(runtime_dir) == os::Presence::supervised) {
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace

ExitStatus start(const Arguments& arguments) { return run_on_services(arguments, Command::Verb::start); }
ExitStatus stop(const Arguments& arguments) { return run_on_services(arguments, Command::Verb::stop); }
ExitStatus restart(const Arguments& arguments) { return run_on_services(arguments, Command::Verb::restart); }

ExitStatus deploy(const Arguments& arguments) {
  Command command{.verb = Command::Verb::deploy,
                  .dry_run = arguments.dry_run,
                  .dir = absolute(arguments.operands[0]),
                  .link = absolute(arguments.link)};
  if (!arguments.keep.empty())
    command.keep = static_cast<int>(std::min<uint64_t>(whole_number(arguments.keep).value_or(0), INT_MAX));
  return run_command(arguments, command);
}

ExitStatus rollback(const Arguments& arguments) {
  return run_command(
      arguments,
      {.verb = Command::Verb::rollback, .services = arguments.operands, .link = absolute(arguments.link)});
}

ExitStatus reload(const Arguments& arguments) {
  return run_command(arguments,
                     {.verb = Command::Verb::reload, .dry_run = arguments.dry_run, .prune = arguments.prune});
}

ExitStatus scale(const Arguments& arguments) {
  const Result<int> count = worker_number("the number of workers", arguments.operands[1]);
  if (!count) return fail(ExitStatus::bad_input, count.error().message);
  return run_command(arguments,
                     {.verb = Command::Verb::scale, .services = {arguments.operands[0]}, .number = *count});
}

ExitStatus signal(const Arguments& arguments) {
  const Result<int> number = config::parse_signal(arguments.operands[1]);
  if (!number) return fail(ExitStatus::bad_input, number.error().message);
  return run_on_workers(
      arguments, {.verb = Command::Verb::signal, .services = {arguments.operands[0]}, .number = *number});
}

ExitStatus upgrade(const Arguments& arguments) {
  const api::ClientResult<api::Client> client = find_supervisor(arguments);
  return client ? report(upgrade_and_wait(*client)) : fail(client.error());
}

ExitStatus shutdown(const Arguments& arguments) {
  const api::ClientResult<api::Client> client = api::Client::find(arguments.config());
  if (!client) return fail(client.error());
  const os::RuntimeDir& runtime_dir = client->runtime_dir();
  const api::ClientResult<Fd> process = client->process();
  api::ClientResult<Outcome> outcome =
      process ? send(*client, {.verb = Command::Verb::shutdown, .kill = arguments.kill}) : process.error();
  if (outcome && outcome->status != ExitStatus::ok) return report(outcome);
  // A supervisor that dies while shutting down sends no outcome, and leaves its workers for us to stop.
  const bool ending = outcome || (process && *process && os::wait_for(process->get(), POLLIN, 1000));
  if (ending) await_exit(*process, runtime_dir);
  const os::Presence left = os::presence(runtime_dir);
  if (left == os::Presence::unsupervised || left == os::Presence::abandoned) {
    return static_cast<ExitStatus>(runtime::stop_leftovers(runtime_dir, arguments.kill));
  }
  return !outcome && ending && left == os::Presence::none ? ExitStatus::ok : report(outcome);
}

}  // namespace kume::cli
