#include <poll.h>
#include <unistd.h>

#include <thread>

#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/view.h"
#include "common/environment.h"
#include "config/text.h"
#include "config/units.h"
#include "control/wire.h"
#include "daemon/run.h"
#include "os/unix_socket.h"

// The commands that change something.
namespace kume::cli {
namespace {

using namespace std::chrono_literals;
using control::Command;
using control::Outcome;

Result<Outcome> send(const control::Client& client, const Command& command) {
  if (::isatty(STDERR_FILENO) == 0) return client.send(command);
  return client.send(command, tell);
}

int report(const Result<Outcome>& outcome) {
  if (!outcome) return fail(outcome.error());
  std::vector<std::string> lines;
  if (!outcome->message.empty()) lines.emplace_back(config::trim(outcome->message));
  if (!outcome->last_lines.empty()) lines.emplace_back("The failed worker's last output:");
  for (const std::string& line : outcome->last_lines) lines.push_back("  | " + line);
  if (lines.empty()) return outcome->status;
  const std::string text = config::join(lines, "\n");
  outcome->status == kDone ? print(safe_lines(text) + '\n') : tell(text);
  return outcome->status;
}

int order(const Arguments& arguments, const Command& command) {
  const Result<control::Client> client = find_supervisor(arguments);
  return client ? report(send(*client, command)) : fail(client.error());
}

int order_services(const Arguments& arguments, Command::Verb verb) {
  if (arguments.operands.empty() != arguments.all) {
    return fail(kBadUsage, control::verb_name(verb) + " needs either a SERVICE or --all");
  }
  return order(arguments, {.verb = verb, .services = arguments.operands, .all = arguments.all});
}

Result<int> worker_number(std::string_view what, const std::string& text) {
  const std::optional<uint64_t> number = whole_number(text);
  if (number && *number <= config::kMaxWorkers) return static_cast<int>(*number);
  return error("{} must be a whole number from 0 to {}, not {}", what, config::kMaxWorkers,
               config::quote(text));
}

Result<int> upgrades(const control::Client& client) {
  const std::string document = KUME_TRY(client.get("/durum"));
  return KUME_TRY(parse_view(document)).upgrades;
}

Result<Outcome> carry_out_upgrade(const control::Client& client) {
  const int before = KUME_TRY(upgrades(client));
  Outcome outcome = KUME_TRY(send(client, {.verb = Command::Verb::upgrade}));
  if (outcome.status != kDone) return outcome;
  for (const TimePoint deadline = Clock::now() + 60s; Clock::now() < deadline;
       std::this_thread::sleep_for(5ms)) {
    const Result<int> now = upgrades(client);
    if (now && *now > before) return outcome;
    if (!now && now.error().code == control::kNoSupervisor) {
      return error(
          "the new binary ended instead of taking over; see its output, and `status` for the workers");
    }
  }
  return error("the new binary has not taken over within a minute");
}

void await_end(const Fd& process, const os::RuntimeDir& runtime_dir) {
  while (process ? !os::wait_for(process.get(), POLLIN, -1)
                 : os::presence(runtime_dir) == os::Presence::supervised) {
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace

int start(const Arguments& arguments) { return order_services(arguments, Command::Verb::start); }
int stop(const Arguments& arguments) { return order_services(arguments, Command::Verb::stop); }
int restart(const Arguments& arguments) { return order_services(arguments, Command::Verb::restart); }

int reload(const Arguments& arguments) {
  return order(arguments,
               {.verb = Command::Verb::reload, .dry_run = arguments.dry_run, .prune = arguments.prune});
}

int scale(const Arguments& arguments) {
  const Result<int> count = worker_number("the number of workers", arguments.operands[1]);
  if (!count) return fail(kBadUsage, count.error().message);
  return order(arguments,
               {.verb = Command::Verb::scale, .services = {arguments.operands[0]}, .number = *count});
}

int signal(const Arguments& arguments) {
  const Result<int> number = config::parse_signal(arguments.operands[1]);
  if (!number) return fail(kBadUsage, number.error().message);
  Command command{.verb = Command::Verb::signal, .services = {arguments.operands[0]}, .number = *number};
  if (!arguments.worker.empty()) {
    const Result<int> slot = worker_number("--worker", arguments.worker);
    if (!slot) return fail(kBadUsage, slot.error().message);
    command.slot = *slot;
  }
  return order(arguments, command);
}

int upgrade(const Arguments& arguments) {
  const Result<control::Client> client = find_supervisor(arguments);
  return client ? report(carry_out_upgrade(*client)) : fail(client.error());
}

int shutdown(const Arguments& arguments) {
  const Result<control::Client> client = control::Client::find(arguments.config());
  if (!client) return fail(client.error());
  const os::RuntimeDir& runtime_dir = client->runtime_dir();
  const Result<Fd> process = client->process();
  Result<Outcome> outcome =
      process ? send(*client, {.verb = Command::Verb::shutdown, .kill = arguments.kill}) : process.error();
  if (outcome && outcome->status != kDone) return report(outcome);
  // One that dies on the way has no last word, and leaves the rest to us.
  const bool ending = outcome || (process && *process && os::wait_for(process->get(), POLLIN, 1000));
  if (ending) await_end(*process, runtime_dir);
  const os::Presence left = os::presence(runtime_dir);
  if (left == os::Presence::unsupervised || left == os::Presence::abandoned) {
    return daemon::stop_leftovers(runtime_dir, arguments.kill);
  }
  return !outcome && ending && left == os::Presence::none ? kDone : report(outcome);
}

}  // namespace kume::cli
