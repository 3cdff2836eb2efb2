#include "cli/help.h"

#include "cli/actions.h"
#include "cli/other_tools.h"
#include "cli/output.h"
#include "cli/table.h"
#include "config/text.h"

namespace kume::cli {
namespace {

constexpr size_t kWidth = 100;
constexpr std::string_view kExitStatuses =
    "0 done; 1 failed, or for status not as configured; 2 bad usage or configuration; 3 no supervisor; 4 a "
    "restart or reload was done, but cut a request or killed a worker.";

// Breaks `text`, which starts at column `indent`, into lines.
std::string wrapped(std::string_view text, size_t indent = 0) {
  return config::join(folded(text, kWidth - indent), '\n' + std::string(indent, ' ')) + '\n';
}

std::string spelling(const Option& option) {
  return fmt::format("{}--{}{}{}", option.letter != 0 ? fmt::format("-{}, ", option.letter) : "", option.name,
                     option.value.empty() ? "" : " ", option.value);
}

std::string entry(const std::string& term, std::string_view meaning) {
  return fmt::format("  {:<24} {}", term, wrapped(meaning, 27));
}

std::string option_entries(std::span<const Option> options) {
  std::string out;
  for (const Option& option : options)
    out += entry((option.letter != 0 ? "" : "    ") + spelling(option), option.help);
  return out;
}

std::string roff(std::string_view text) {
  return "\\&" +
         config::replace_all(config::replace_all(config::replace_all(text, "\\", "\\e"), "-", "\\-"), "'",
                             "\\(aq") +
         '\n';
}

std::string roff_options(std::span<const Option> options) {
  std::string out;
  for (const Option& option : options) out += ".TP\n.B " + roff(spelling(option)) + roff(option.help);
  return out;
}

std::string roff_examples(const Verb& verb) {
  std::string out;
  for (const Example& example : verb.examples) {
    out += ".PP\n" + roff(fmt::format("{}:", example.effect)) + ".RS\n.EX\n" +
           roff(fmt::format("supervisor {}", example.line)) + ".EE\n.RE\n";
  }
  return out;
}

}  // namespace

std::string usage_line(const Verb& verb) {
  if (verb.name.empty()) return fmt::format("{} [-c FILE] [COMMAND]", program_name());
  return fmt::format("{} {}{}{}{}", program_name(), verb.name, verb.options.empty() ? "" : " [OPTIONS]",
                     verb.operands.empty() ? "" : " ",
                     config::replace_all(verb.operands, "CMD...", "-- CMD..."));
}

std::string help_text(const Verb& verb) {
  std::string out = fmt::format("Usage: {}\n\n", usage_line(verb));
  out += wrapped(verb.name.empty() ? verb.details
                                   : config::trim(fmt::format("{}. {}", verb.summary, verb.details)));
  if (verb.name.empty()) {
    out += "\nCommands:\n";
    for (const Verb& each : verbs()) {
      const bool shells = each.operands.find('|') != std::string_view::npos;
      const std::string term = fmt::format("{} {}", each.name, shells ? "SHELL" : each.operands);
      out += entry(each.name.empty() ? "(none)" : term, each.summary);
    }
  }
  out += "\nOptions:\n" + option_entries(verb.options) + option_entries(common_options()) + "\nExamples:\n";
  for (const Example& example : verb.examples) {
    out += fmt::format("  {} {}\n      {}\n", program_name(), example.line, example.effect);
  }
  if (verb.name.empty()) out += fmt::format("\nExit status:\n  {}", wrapped(kExitStatuses, 2));
  return out;
}

ExitStatus unknown_verb(std::string_view name) {
  std::vector<std::string> names;
  for (const Verb& verb : verbs().subspan(1)) names.emplace_back(verb.name);
  if (const std::string_view advice = advice_for(name); !advice.empty())
    return fail(ExitStatus::bad_input, fmt::format("unknown command {}; {}", config::quote(name), advice));
  const bool file = name.starts_with("Procfile") || name.ends_with(".yaml") || name.ends_with(".yml");
  const std::string way_out =
      file ? "; put -c before a configuration file" : config::suggestion(name, names, "; see --help");
  return fail(ExitStatus::bad_input, fmt::format("unknown command {}{}", config::quote(name), way_out));
}

ExitStatus help(const Arguments& arguments) {
  const Verb* verb = arguments.operands.empty() ? &verbs().front() : find_verb(arguments.operands[0]);
  if (verb == nullptr) return unknown_verb(arguments.operands[0]);
  print(help_text(*verb));
  return ExitStatus::ok;
}

ExitStatus manual(const Arguments&) {
  const Verb& bare = verbs().front();
  std::string page = ".TH SUPERVISOR 1 \"\" \"Kume " KUME_VERSION "\" \"User Commands\"\n";
  page += ".SH NAME\nsupervisor, kume \\- keep programs running, and deploy them without losing a request\n";
  page += ".SH SYNOPSIS\n" + roff(usage_line(bare)) + ".SH DESCRIPTION\n" + roff(bare.details);
  page += ".PP\n" + roff(fmt::format("With no command: {}.", config::lower(bare.summary)));
  page += ".SH OPTIONS\n" + roff_options(common_options()) + roff_options(bare.options) + ".SH COMMANDS\n";
  for (const Verb& verb : verbs().subspan(1)) {
    page += ".SS " + roff(usage_line(verb).substr(program_name().size() + 1));
    page += roff(config::trim(fmt::format("{}. {}", verb.summary, verb.details)));
    page += roff_options(verb.options) + roff_examples(verb);
  }
  page += ".SH EXIT STATUS\n" + roff(kExitStatuses);
  page += ".SH ENVIRONMENT\n.TP\n.B KUME_CONFIG\nThe configuration, when there is no \\-c.\n";
  page += ".TP\n.B NO_COLOR\nTurns colour off.\n.SH EXAMPLES\n" + roff_examples(bare);
  page += ".SH SEE ALSO\n.B supervisor schema \\-\\-markdown\ndescribes every key of the configuration.\n";
  print(page);
  return ExitStatus::ok;
}

}  // namespace kume::cli
