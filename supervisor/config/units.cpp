#include "config/units.h"

#include <charconv>
#include <cmath>
#include <csignal>
#include <span>

#include "config/text.h"

namespace kume::config {
namespace {

struct Unit {
  std::string_view names;  // lower case, between spaces
  double factor;
};

constexpr double kDay = 86400e9;
constexpr double kLongestDuration = 3650 * kDay;
constexpr Unit kTimeUnits[] = {
    {" us ", 1e3},
    {" ms msec ", 1e6},
    {" s sec secs second seconds ", 1e9},
    {" m min mins minute minutes ", 60e9},
    {" h hr hour hours ", 3600e9},
    {" d day days ", kDay},
    {" w week weeks ", 7 * kDay},
};
constexpr Unit kSizeUnits[] = {
    {" b byte bytes ", 1},  {" kb ", 1e3},          {" mb ", 1e6},
    {" gb ", 1e9},          {" tb ", 1e12},         {" k ki kib ", 0x1p10},
    {" m mi mib ", 0x1p20}, {" g gi gib ", 0x1p30}, {" t ti tib ", 0x1p40},
};

// Takes one number and its unit from the front of the lower-case `text`.
std::optional<double> take_quantity(std::string_view& text, std::span<const Unit> units) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  double number = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), number);
  if (failure != std::errc{} || end != digits.end()) return std::nullopt;
  text = trim(text.substr(digits.size()));
  const std::string_view name = text.substr(0, text.find_first_of("0123456789. "));
  text = trim(text.substr(name.size()));
  for (const Unit& unit : units) {
    if (unit.names.find(fmt::format(" {} ", name)) != std::string_view::npos) return number * unit.factor;
  }
  return std::nullopt;
}

std::string one_decimal(double number) { return fmt::format("{}", std::round(number * 10) / 10); }

std::string two_units(int64_t small, int64_t per_large, char large_name, char small_name) {
  const std::string rest = small % per_large ? fmt::format("{}{}", small % per_large, small_name) : "";
  return fmt::format("{}{}{}", small / per_large, large_name, rest);
}

}  // namespace

Result<Duration> parse_duration(std::string_view text) {
  const std::string lowered = lower(trim(text));
  if (lowered == "0") return Duration{};
  if (to_integer(lowered) > 0) return error("\"{0}\" needs a unit, as in {0}s or {0}ms", lowered);
  double total = 0;
  std::string_view rest = lowered;
  do {
    const std::optional<double> part = take_quantity(rest, kTimeUnits);
    if (!part) return error("{} is not a duration: write 500ms, 1.5s, 2m, 1h30m or 7d", quote(text));
    total += *part;
  } while (!rest.empty());
  if (total > kLongestDuration) return error("{} is longer than the limit of 3650d", quote(text));
  return Duration(std::chrono::nanoseconds(std::llround(total)));
}

std::string duration_text(Duration duration) {
  if (duration < Duration{}) return "-" + duration_text(-duration);
  if (duration == Duration{}) return "0s";
  const double exact = seconds(duration);
  if (exact < 0.01) return one_decimal(exact * 1000) + "ms";
  if (exact < 0.9995) return fmt::format("{:.0f}ms", exact * 1000);
  if (exact < 59.95) return one_decimal(exact) + "s";
  const int64_t whole = std::llround(exact);
  if (whole < 3600) return two_units(whole, 60, 'm', 's');
  if (whole < 86400) return two_units(whole / 60, 60, 'h', 'm');
  return two_units(whole / 3600, 24, 'd', 'h');
}

Result<uint64_t> parse_size(std::string_view text) {
  const std::string lowered = lower(trim(text));
  if (const auto bytes = to_integer(lowered); bytes >= 0) return static_cast<uint64_t>(*bytes);
  std::string_view rest = lowered;
  const std::optional<double> bytes = take_quantity(rest, kSizeUnits);
  if (!bytes || !rest.empty()) return error("{} is not a size: write 512KB, 64MB or 1.5GiB", quote(text));
  if (*bytes >= 0x1p63) return error("{} is too large a size", quote(text));
  return static_cast<uint64_t>(std::llround(*bytes));
}

std::string size_text(uint64_t bytes) {
  auto number = static_cast<double>(bytes);
  for (const char* unit : {"B", "KB", "MB", "GB", "TB", "PB"}) {
    if (number < 999.95) return one_decimal(number) + unit;
    number /= 1000;
  }
  return one_decimal(number) + "EB";
}

Result<bool> parse_boolean(std::string_view text) {
  const std::string said = lower(trim(text));
  if (said == "true" || said == "yes" || said == "on" || said == "1") return true;
  if (said == "false" || said == "no" || said == "off" || said == "0") return false;
  return error("expected true or false, not {}", quote(text));
}

Result<int> parse_signal(std::string_view text) {
  if (const auto number = to_integer(trim(text))) {
    if (*number < 1 || *number > SIGRTMAX) return error("a signal's number is from 1 to {}", SIGRTMAX);
    return static_cast<int>(*number);
  }
  std::string wanted = lower(trim(text));
  if (wanted.starts_with("sig")) wanted.erase(0, 3);
  if (wanted == "io") return SIGIO;
  if (wanted == "rtmax") return SIGRTMAX;
  std::vector<std::string> names;
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    names.push_back(signal_name(signal).substr(3));
    if (lower(names.back()) == wanted) return signal;
  }
  return error("unknown signal {}{}", quote(text),
               suggestion(wanted, names, "; write a name such as TERM, INT or HUP, or a number"));
}

std::string signal_name(int signal) {
  if (const char* name = ::sigabbrev_np(signal)) return fmt::format("SIG{}", name);
  if (signal == SIGRTMIN) return "SIGRTMIN";
  if (signal > SIGRTMIN && signal <= SIGRTMAX) return fmt::format("SIGRTMIN+{}", signal - SIGRTMIN);
  return fmt::format("SIG{}", signal);
}

}  // namespace kume::config
