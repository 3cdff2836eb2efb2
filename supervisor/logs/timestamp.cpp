#include "logs/timestamp.h"

#include <fmt/core.h>

#include <ctime>

namespace kume::logs {

using namespace std::chrono;

std::string stamp(WallTime time) {
  const auto midnight = floor<days>(time);
  const year_month_day date(midnight);
  const hh_mm_ss clock(floor<microseconds>(time - midnight));
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, clock.hours().count(), clock.minutes().count(),
                     clock.seconds().count(), clock.subseconds().count());
}

std::optional<WallTime> parse_stamp(std::string_view text) {
  constexpr std::string_view kShape = "0000-00-00T00:00:00.000000Z";
  if (text.size() != kShape.size()) return std::nullopt;
  int fields[8] = {};
  int* field = fields;
  for (size_t i = 0; i < kShape.size(); ++i) {
    if (kShape[i] == '0' && text[i] >= '0' && text[i] <= '9') {
      *field = *field * 10 + (text[i] - '0');
    } else if (kShape[i] == text[i]) {
      ++field;
    } else {
      return std::nullopt;
    }
  }
  if (fields[0] < 1900 || fields[0] > 2200) return std::nullopt;  // WallTime would overflow
  return sys_days(year(fields[0]) / fields[1] / fields[2]) + hours(fields[3]) + minutes(fields[4]) +
         std::chrono::seconds(fields[5]) + microseconds(fields[6]);
}

std::string local_stamp(WallTime time) {
  thread_local time_t known = -1;  // neighbouring lines mostly share their second
  thread_local char text[32];
  const auto second = floor<std::chrono::seconds>(time);
  if (const time_t now = WallClock::to_time_t(second); now != known) {
    tm local{};
    std::strftime(text, sizeof text, "%F %T", ::localtime_r(&now, &local));
    known = now;
  }
  return fmt::format("{}.{:03}", text, floor<milliseconds>(time - second).count());
}

}  // namespace kume::logs
