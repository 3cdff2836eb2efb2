#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <climits>

#include "cli/by_name.h"
#include "cli/help.h"
#include "cli/main.h"
#include "cli/other_tools.h"
#include "cli/output.h"
#include "cli/verbs.h"
#include "common/overloaded.h"
#include "config/text.h"

namespace kume::cli {
namespace {

using Words = std::vector<std::string>;

void declare(CLI::App& parser, const Option& option, Arguments& arguments, bool has_dashes) {
  const std::string names =
      fmt::format("--{}{}", option.name, option.letter != 0 ? fmt::format(",-{}", option.letter) : "");
  const auto add_value = [&](const std::function<void(const std::string&)>& take) {
    // An empty word is most often a shell variable that was not set.
    const auto not_empty = [](const std::string& value) { return value.empty() ? "the value is empty" : ""; };
    parser.add_option(names)->take_all()->allow_extra_args(false)->check(not_empty)->each(take);
  };
  std::visit(Overloaded{
                 [&](bool Arguments::* flag) {
                   parser.add_flag_callback(names, [&, flag] { arguments.*flag = true; });
                 },
                 [&](std::string Arguments::* one) {
                   add_value([&, one](const auto& value) { arguments.*one = value; });
                 },
                 [&](Words Arguments::* many) {
                   // Without `--`, the word after an option whose value is optional would be the command.
                   if (option.value.starts_with('[')) {
                     CLI::Option* added = has_dashes
                                              ? parser.add_option(names)->expected(0, 1)->default_str(".")
                                              : parser.add_flag(names);
                     added->take_all()->allow_extra_args(false)->each([&, many](const std::string& value) {
                       (arguments.*many).push_back(value.empty() || value == "true" ? "." : value);
                     });
                     return;
                   }
                   add_value([&, many](const auto& value) { (arguments.*many).push_back(value); });
                 },
             },
             option.target);
}

// Takes the verb's options into `arguments`, and gives the other words. CLI11 is not asked to take the
// operands, as it would split a glob such as [a,b].
Result<Words> take_options(const Verb& verb, const Words& words, Arguments& arguments) {
  const bool options_end_at_operand = verb.name.empty() || verb.operands.ends_with("CMD...");
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras()->prefix_command(options_end_at_operand);
  const auto dashes = std::find(words.begin(), words.end(), "--");
  Words known;
  for (const auto options : {std::span<const Option>(verb.options), common_options()}) {
    for (const Option& option : options) {
      declare(parser, option, arguments, dashes != words.end());
      known.push_back(fmt::format("--{}", option.name));
    }
  }
  try {
    parser.parse(Words(std::make_reverse_iterator(dashes), words.rend()));
  } catch (const CLI::ArgumentMismatch& failure) {
    // Only the last word can be an option that lacks its value.
    const std::string& last = *std::prev(dashes);
    const CLI::Option* option = parser.get_option_no_throw(
        last.size() < 2 || last.starts_with("--") ? last : std::string{'-', last.back()});
    return option != nullptr ? error("{} needs a value", option->get_name()) : Error{failure.what()};
  } catch (const CLI::ParseError& failure) {
    return Error{failure.what()};
  }
  Words rest = parser.remaining();
  for (const std::string& word : rest) {
    if (word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0) {
      const std::string_view advice = advice_for(word);
      return error("unknown option {}{}", config::quote(word),
                   advice.empty() ? config::suggestion(word, known) : fmt::format("; {}", advice));
    }
    if (options_end_at_operand) break;
  }
  const bool keep_dashes = dashes == words.end() || (options_end_at_operand && !rest.empty());
  rest.insert(rest.end(), keep_dashes ? dashes : dashes + 1, words.end());
  return rest;
}

Result<> check_operands(const Verb& verb, const Words& operands) {
  size_t most = 0;
  for (const std::string_view word : config::split(verb.operands, ' ')) {
    if (word.empty()) continue;
    if (!word.starts_with('[') && operands.size() <= most) return error("{} needs {}", verb.name, word);
    most += word.find("...") != std::string_view::npos ? INT_MAX : 1;
  }
  if (operands.size() <= most) return {};
  // In other process managers `reload APP` deploys that app, so point to `restart`.
  const char* advice =
      verb.name == "reload" ? ": it reads the whole file again; `restart` replaces a service's workers"
      : verb.name == "shutdown"
          ? ": it ends a whole cluster; `stop` stops a service, and `delete` ends what `run` started"
          : "";
  return error("{} does not expect {}{}", verb.name, config::quote(operands[most]), advice);
}

ExitStatus misused(const Verb& verb, const Error& failure) {
  // PM2's `start` takes a program and its options.
  const char* advice =
      verb.name == "start" ? "\nto start a new program, use `run --name NAME --detach -- CMD...`" : "";
  return fail(ExitStatus::bad_input,
              fmt::format("{}\nusage: {}; see --help{}", failure.message, usage_line(verb), advice));
}

// A command's own options may stand before it too. The command is then the first word that has nothing but
// its options before it.
Words with_command_first(Words words) {
  for (auto word = words.begin(); word != words.end() && words[0].starts_with('-') && *word != "--"; ++word) {
    const Verb* verb = find_verb(*word);
    if (verb == nullptr) continue;
    Arguments ignored;
    if (const Result<Words> rest = take_options(*verb, Words(words.begin(), word), ignored);
        !rest || !rest->empty())
      continue;
    std::rotate(words.begin(), word, word + 1);
    break;
  }
  return words;
}

// One that fails does not hold up the rest. The first failure gives the status.
ExitStatus run_each(const Verb& verb, const std::vector<Arguments>& commands) {
  ExitStatus first = ExitStatus::ok;
  for (const Arguments& arguments : commands) {
    const ExitStatus status = verb.run(arguments);
    if (first == ExitStatus::ok) first = status;
  }
  return first;
}

ExitStatus dispatch(const Words& words) {
  Arguments arguments;
  const Verb* verb = &verbs().front();
  Result<Words> rest = take_options(*verb, words, arguments);
  if (rest && !rest->empty()) {
    if (const Words ours = find_verb(rest->front()) ? Words() : synonym_of(rest->front()); !ours.empty())
      rest->insert(rest->erase(rest->begin()), ours.begin(), ours.end());
    verb = find_verb(rest->front());
    if (verb == nullptr) return unknown_verb(rest->front());
    rest = take_options(*verb, Words(rest->begin() + 1, rest->end()), arguments);
    // Options may also stand between the service and its command.
    if (rest && !rest->empty() && verb->operands == "SERVICE CMD...") {
      const std::string service = rest->front();
      rest = take_options(*verb, Words(rest->begin() + 1, rest->end()), arguments);
      if (rest) rest->insert(rest->begin(), service);
    }
  }
  if (!rest) return misused(*verb, rest.error());
  if (arguments.help || arguments.version) {
    print(arguments.help ? help_text(*verb) : "kume " KUME_VERSION "\n");
    return ExitStatus::ok;
  }
  if (arguments.detach && std::none_of(verb->options.begin(), verb->options.end(),
                                       [](const Option& option) { return option.name == "detach"; })) {
    return misused(*verb, error("--detach does not go with {}", verb->name));
  }
  if (const Result<> counted = check_operands(*verb, *rest); !counted) return misused(*verb, counted.error());
  arguments.operands = *std::move(rest);
  const Result<std::vector<Arguments>> runs = for_each_run(*verb, arguments);
  if (!runs) return fail(ExitStatus::bad_input, runs.error().message);
  if (!runs->empty()) return run_each(*verb, *runs);
  if (const Result<> known = translate_operands(*verb, arguments); !known)
    return fail(ExitStatus::bad_input, known.error().message);
  // With --dir, logs are read without any cluster.
  if (arguments.dir.empty()) choose_cluster(arguments, verb->services_in(arguments.operands));
  return verb->run(arguments);
}

}  // namespace

int main(int argc, char** argv) {
  const ExitStatus status = dispatch(with_command_first(Words(argv + std::min(argc, 1), argv + argc)));
  flush_output();
  return static_cast<int>(status);
}

}  // namespace kume::cli
