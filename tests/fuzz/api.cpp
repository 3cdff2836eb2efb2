// What the control API makes of a request.
#include <csignal>
#include <tuple>

#include "../unit/net/recorded.h"
#include "api/wire.h"
#include "config/text.h"
#include "net/json_writer.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using namespace kume::api;
using namespace kume::net;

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
  const auto sent = parse_target("/api/logs" + query);
  require(sent.has_value(), "a query is well escaped", query);
  const auto fields = [](const LogRequest& of) {
    return std::tie(of.events, of.services, of.lines, of.since, of.grep, of.worker, of.follow);
  };
  const Result<LogRequest> again = parse_log_request(sent.value_or(Target{}).parameters);
  require(again && fields(*again) == fields(*request), "a request for a log reads back", query);
}

}  // namespace

// The API's HTTP, from either end.
void messages(std::string_view input) {
  parse_target(input);
  const auto side = input.starts_with("HTTP") ? HttpReader::Side::responses : HttpReader::Side::requests;
  // How soon a broken stream is seen to be one depends on where it is cut.
  const auto whole_ones = [&](size_t piece) {
    std::vector<std::string> found = read_all(input, piece, side);
    found.pop_back();
    return found;
  };
  for (const size_t piece : {1, 7}) {
    require(whole_ones(piece) == whole_ones(input.size()), "a stream reads the same however it is cut");
  }
}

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
