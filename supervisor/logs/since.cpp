#include <cctype>
#include <ctime>

#include "config/units.h"
#include "logs/query.h"
#include "logs/text.h"

namespace kume::logs {
namespace {

// Reads the start of `text` into `time`, or changes neither.
bool take(const char*& text, const char* format, tm& time) {
  tm read = time;
  const char* end = ::strptime(text, format, &read);
  if (end == nullptr) return false;
  text = end;
  time = read;
  return true;
}

std::optional<WallTime> parse_moment(const char* text, WallTime now) {
  const time_t today = WallClock::to_time_t(now);
  tm time{};
  ::localtime_r(&today, &time);
  time.tm_hour = time.tm_min = time.tm_sec = 0;
  const bool dated = take(text, "%Y-%m-%d", time);
  if (dated && *text == 'T') ++text;
  if (!take(text, " %H:%M", time) && !dated) return std::nullopt;
  std::chrono::duration<double> fraction{};
  if (take(text, ":%S", time) && text[0] == '.' && std::isdigit(static_cast<unsigned char>(text[1])) != 0) {
    ++text;
    for (double weight = 0.1; *text >= '0' && *text <= '9'; weight /= 10) {
      fraction += std::chrono::duration<double>((*text++ - '0') * weight);
    }
  }
  const bool zoned = dated && take(text, "%z", time);
  const std::chrono::year year(time.tm_year + 1900);
  const bool exists = (year / (time.tm_mon + 1) / time.tm_mday).ok();
  if (*text != '\0' || !exists || time.tm_year < 70 || time.tm_year > 300) return std::nullopt;

  const auto resolve = [&](tm moment) {
    const long offset = moment.tm_gmtoff;
    moment.tm_isdst = -1;
    return WallClock::from_time_t(zoned ? ::timegm(&moment) - offset : ::mktime(&moment)) +
           std::chrono::round<std::chrono::microseconds>(fraction);
  };
  if (!dated && resolve(time) > now) --time.tm_mday;
  return resolve(time);
}

}  // namespace

Result<WallTime> parse_since(std::string_view text, WallTime now) {
  if (const auto moment = parse_moment(std::string(text).c_str(), now)) return *moment;
  if (const auto ago = config::parse_duration(text)) return now - *ago;
  return error(
      "\"{}\" is not a time: write a duration such as 10m, or 09:55, 2027-01-02 or \"2027-01-02 09:55\"",
      terminal_safe(text));
}

}  // namespace kume::logs
