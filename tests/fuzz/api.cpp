// What the control API makes of a request, once Poco has taken it apart.
#include <Poco/URI.h>

#include <csignal>
#include <tuple>

#include "config/text.h"
#include "control/wire.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using namespace control;

void check_command(Command::Verb verb, std::string_view body) {
  const Result<Command> command = parse_command(verb, body);
  if (!command) {
    const std::string refusal =
        JsonWriter().open('{').field("error", command.error().message).close('}').line();
    return require(!!parse_string_field(refusal, "error"), "a refusal is JSON", refusal);
  }
  const bool signals = verb == Command::Verb::signal;
  require(
      command->number >= (signals ? 1 : 0) && command->number <= (signals ? SIGRTMAX : config::kMaxWorkers),
      "a number is within its limits");
  require(!command->slot || (signals && *command->slot >= 0), "only a signal has a slot");
  require(!command->all || command->services.empty(), "services are named or all, not both");
  const auto fields = [](const Command& of) {
    return std::tie(of.verb, of.services, of.all, of.number, of.slot, of.dry_run, of.prune, of.kill);
  };
  const Result<Command> again = parse_command(verb, command_json(*command));
  require(again && fields(*again) == fields(*command), "a command reads back", command_json(*command));
}

void check_log_request(const Parameters& parameters) {
  const Result<LogRequest> request = parse_log_request(parameters);
  if (!request) return;
  const std::string query = query_string(*request);
  require(is_printable(query) && query.find_first_of(" \n#") == query.npos, "a value stays in its query",
          query);
  const Poco::URI::QueryParameters sent = Poco::URI("/api/logs" + query).getQueryParameters();
  const auto fields = [](const LogRequest& of) {
    return std::tie(of.events, of.services, of.lines, of.since, of.grep, of.worker, of.follow);
  };
  const Result<LogRequest> again = parse_log_request({sent.begin(), sent.end()});
  require(again && fields(*again) == fields(*request), "a request for a log reads back", query);
}

}  // namespace

// A verb, and on the next line its body; or else a NAME=VALUE parameter on each line.
void api(std::string_view input) {
  const size_t end = std::min(input.find('\n'), input.size());
  if (const auto verb = find_verb(input.substr(0, end))) return check_command(*verb, input.substr(end));
  Parameters parameters;
  for (const std::string_view line : config::split(input, '\n')) {
    const size_t equals = line.find('=');
    if (equals != line.npos) parameters.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  check_log_request(parameters);
}

}  // namespace kume::fuzz
