#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "import/plan.h"

// The Python syntaxes inside a supervisord file's values. They work on "marked" text, in which a variable
// that stays a variable stands between two control characters, so that it passes through quoting unharmed.
namespace kume::importer {

std::string marked(std::string_view variable);
bool has_marks(std::string_view text);
// Marked text as a template.
std::string to_template(std::string_view text);
// Marked text with each variable replaced.
Result<std::string> fill_marks(std::string_view text,
                               const std::function<Result<std::string>(const std::string& name)>& value);

// What follows the name in `%(name)02d`.
struct Conversion {
  size_t width = 0;
  bool left = false;
  bool zeros = false;

  std::string pad(std::string text) const;
};

// Gives nothing for a name that it does not know.
using Lookup = std::function<Result<std::optional<std::string>>(const std::string& name, Conversion)>;

// Python's `text % names`. What Python would refuse, such as a template's `%USER%`, stays as it is written,
// and is added to `kept`.
Result<std::string> interpolate(std::string_view text, const Lookup& value, std::vector<std::string>& kept);
// Whether marked text starts with a placeholder that `interpolate` left as it was.
bool starts_with_placeholder(std::string_view text);

// supervisord fills in variables before it reads quotes. Where a template cannot do the same, the variable's
// present value is written out: this gives it, if it holds any of the characters in `syntax`.
using ValueHolding =
    std::function<std::optional<std::string>(const std::string& name, std::string_view syntax)>;

// `A="1",B=2`, as supervisord reads `environment`.
Result<Pairs> parse_environment(std::string text, const ValueHolding& value_holding);

// The YAML for a command that Python's shlex.split would be given.
Result<std::string> translate_command(std::string text, const ValueHolding& value_holding);

}  // namespace kume::importer
