#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cli/arguments.h"

// Every command, declared once. Parsing, help, completion and the manual page all read these.
namespace kume::cli {

struct Option {
  std::string_view name;  // without its dashes
  char letter = 0;
  std::string_view value;  // empty for a flag; FILE and DIR complete as paths
  std::variant<bool Arguments::*, std::string Arguments::*, std::vector<std::string> Arguments::*> target;
  std::string_view help;
};

struct Example {
  std::string_view line;  // after the program's name
  std::string_view effect;
};

struct Verb {
  std::string_view name;  // empty for running without a command
  // Words such as `SERVICE`, `[SERVICE]`, `SERVICE...` and `a|b`. Everything from `CMD...` on is an operand.
  std::string_view operands;
  ExitStatus (*run)(const Arguments&);
  std::string_view summary;
  std::string_view details;
  std::vector<Option> options;
  std::vector<Example> examples;

  // Those of the operands given that stand for SERVICE. They decide which cluster the command goes to.
  std::vector<std::string> services_in(const std::vector<std::string>& given) const;
};

// The first has no name.
std::span<const Verb> verbs();
const Verb* find_verb(std::string_view name);
// Those that go with any command, before or after its name.
std::span<const Option> common_options();

}  // namespace kume::cli
