#include "targets.h"

#include <algorithm>
#include <cstdlib>

#include "config/text.h"

namespace kume::fuzz {
namespace {

using Target = void (*)(std::string_view);

constexpr std::pair<std::string_view, Target> kTargets[] = {
    {"api", api},           {"channel", channel},
    {"command", command},   {"configuration", configuration},
    {"cron", cron},         {"env_file", env_file},
    {"framing", framing},   {"log_lines", log_lines},
    {"messages", messages}, {"notifications", notifications},
    {"pm2", pm2},           {"procfile", procfile},
    {"unit", unit},         {"requests", requests},
    {"state", state},       {"supervisord", supervisord},
    {"values", values},     {"haproxy", haproxy},
    {"project", project},   {"records", records},
};

Target chosen = nullptr;

}  // namespace

void require(bool holds, std::string_view property, std::string_view evidence) {
  if (holds) return;
  fmt::print(stderr, "does not hold: {}\n{}\n", property, config::printable(evidence));
  std::abort();
}

std::optional<config::Source> as_source(std::string_view input, std::string_view name) {
  if (config::find_non_text(input) || input.find('\r') != input.npos || input.starts_with("\xEF\xBB\xBF")) {
    return std::nullopt;
  }
  return config::Source{config::path_from(KUME_FUZZ_DIR "/files", name), std::string(input)};
}

bool is_printable(std::string_view text) {
  const auto harmless = [](std::string_view line) { return config::printable(line) == line; };
  return !config::find_non_text(text) && std::ranges::all_of(config::split(text, '\n'), harmless);
}

}  // namespace kume::fuzz

using namespace kume::fuzz;

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* given = std::getenv("KUME_FUZZ_TARGET");
  const std::string name = given != nullptr ? given : "";
  for (const auto& [known, target] : kTargets) {
    if (known == name) chosen = target;
  }
  require(chosen != nullptr, "KUME_FUZZ_TARGET names a target", name);
  // An input means the same for everyone, in a zone whose clocks change.
  ::clearenv();
  ::setenv("KUME_FUZZ_TARGET", name.c_str(), 1);
  ::setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  ::setenv("NAME", "a $b 'c'", 1);
  check_confinement();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Confinement confinement;
  chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
