#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "common/environment.h"
#include "config/text.h"
#include "deploys/history.h"
#include "deploys/link.h"
#include "logs/text.h"
#include "logs/timestamp.h"
#include "runtime/run.h"

// `history`. It asks the supervisor, and reads the file where there is none.
namespace kume::cli {
namespace {

using deploys::History;
using deploys::Verdict;

api::ClientResult<History> find_history(const Arguments& arguments) {
  const auto answer = get_for_services(arguments, "/api/releases");
  if (answer) return deploys::parse_history(*answer);
  if (answer.error().kind != api::ClientError::Kind::no_supervisor || arguments.nothing_found)
    return answer.error();
  const Result<config::Config> config = runtime::load_config(arguments.config());
  if (!config) return api::bad_request(config.error());
  History history = KUME_TRY(deploys::read_history(config->state_dir));
  std::vector<std::string> names;
  for (const config::Service& service : config->services) names.push_back(service.name);
  auto selected = deploys::select_history(std::move(history), arguments.operands, std::move(names));
  if (!selected) return api::bad_request(selected.error());
  return *std::move(selected);
}

Cell outcome_cell(Verdict outcome) {
  if (outcome == Verdict::started) return {"under way", Style::yellow};
  if (outcome == Verdict::rolled_back) return {"rolled back", Style::red};
  return {std::string(name_of(outcome)), outcome == Verdict::passed ? Style::green : Style::red};
}

}  // namespace

ExitStatus show_history(const Arguments& arguments) {
  const auto lines =
      arguments.lines.empty() || arguments.lines == "all" ? SIZE_MAX : whole_number(arguments.lines);
  if (!lines) return fail(ExitStatus::bad_input, "--lines must be a whole number, or all");
  api::ClientResult<History> history = find_history(arguments);
  if (!history) return fail(history.error());
  history->erase(history->begin(),
                 history->end() - static_cast<ptrdiff_t>(std::min<uint64_t>(*lines, history->size())));
  if (arguments.json) {
    print(deploys::history_json(*history));
    return ExitStatus::ok;
  }
  if (history->empty()) print_stderr("nothing has been deployed or restarted yet");
  Table table({"TIME", "USER", "COMMAND", "SERVICES", "RELEASE", "COMMIT", "OUTCOME", "REASON"});
  const auto cell = [](const std::string& text) { return Cell{logs::terminal_safe(text)}; };
  for (const deploys::Entry& entry : *history) {
    const size_t count = entry.services.size();
    table.add({{logs::local_stamp(entry.time).substr(0, sizeof "2027-01-02 09:55:23" - 1)},
               cell(entry.user),
               cell(entry.command),
               cell(count > 6 ? fmt::format("{} services", count) : config::join(entry.services, ",")),
               cell(deploys::short_name(entry.link, entry.dir)),
               cell(entry.commit.substr(0, 7)),
               outcome_cell(entry.outcome),
               cell(entry.reason)});
  }
  for (const std::string& line : history->empty() ? std::vector<std::string>() : table.lines(use_colour()))
    print(line + '\n');
  return ExitStatus::ok;
}

}  // namespace kume::cli
