#include "config/cron.h"

#include <algorithm>
#include <bitset>
#include <ctime>
#include <utility>

#include "config/text.h"

namespace kume::config {
namespace {

constexpr time_t kDaySeconds = 86400;

struct Field {
  std::string_view title;
  int first;
  int last;
  std::string_view names;  // of `first` and those after it
};

constexpr Field kFields[] = {
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12, "january february march april may june july august september october november december"},
    {"day of the week", 0, 7, "sunday monday tuesday wednesday thursday friday saturday"},
};

constexpr std::pair<std::string_view, std::string_view> kShorthands[] = {
    {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
};

using Values = std::bitset<64>;

struct Schedule {
  Values minutes, hours, days, months, weekdays;
  bool either_day = false;   // both day fields are restricted, and one match is enough
  bool fixed_hours = false;  // it names times of day, not an interval such as every hour
};

Result<int> parse_value(std::string_view text, const Field& field) {
  if (const auto number = to_integer(text); number >= field.first && number <= field.last) {
    return static_cast<int>(*number);
  }
  int value = field.first;
  for (const std::string_view name : split(field.names, ' ')) {
    if (text.size() >= 3 && name.starts_with(text)) return value;
    ++value;
  }
  return error("the {} must be from {} to {}{}, not {}", field.title, field.first, field.last,
               field.names.empty() ? "" : " or a name", quote(text));
}

Result<Values> parse_field(std::string_view text, const Field& field) {
  Values values;
  for (const std::string_view item : split(text, ',')) {
    const size_t slash = item.find('/');
    const bool stepped = slash != std::string_view::npos;
    const int64_t step = stepped ? to_integer(item.substr(slash + 1)).value_or(0) : 1;
    if (step < 1 || step > field.last + 1) {
      return error("the {}'s step in {} must be from 1 to {}", field.title, quote(item), field.last + 1);
    }
    const std::string_view range = item.substr(0, slash);
    int from = field.first;
    int to = field.last;
    if (const size_t dash = range.find('-'); dash != std::string_view::npos) {
      from = KUME_TRY(parse_value(range.substr(0, dash), field));
      to = KUME_TRY(parse_value(range.substr(dash + 1), field));
      if (field.last == 7 && from > 0 && to == 0) to = 7;  // sat-sun
      if (from > to) return error("the range {} runs backwards: write it as two ranges", quote(range));
    } else if (range != "*") {
      from = KUME_TRY(parse_value(range, field));
      if (!stepped) to = from;
    }
    for (int value = from; value <= to; value += step) values.set(value);
  }
  return values;
}

Result<Schedule> parse(std::string_view expression) {
  std::string text = replace_all(lower(trim(expression)), "\t", " ");
  if (text == "@reboot") return error("@reboot is no time: use \"type: oneshot\" without a schedule");
  if (text.starts_with('@')) {
    std::vector<std::string> names;
    for (const auto& [name, meaning] : kShorthands) {
      if (text == name) return parse(meaning);
      names.emplace_back(name);
    }
    return error("unknown schedule {}{}", quote(text), suggestion(text, names, "; use " + join(names, ", ")));
  }
  std::vector<std::string_view> fields = split(text, ' ');
  std::erase(fields, "");
  if (fields.size() != 5) {
    return error("{} has {} field(s), and a schedule needs five: minute, hour, day, month and weekday",
                 quote(expression), fields.size());
  }
  Schedule schedule;
  size_t index = 0;
  for (Values* values :
       {&schedule.minutes, &schedule.hours, &schedule.days, &schedule.months, &schedule.weekdays}) {
    *values = KUME_TRY(parse_field(fields[index], kFields[index]));
    ++index;
  }
  if (schedule.weekdays[7]) schedule.weekdays.set(0);
  schedule.either_day = !fields[2].starts_with('*') && !fields[4].starts_with('*');
  schedule.fixed_hours = !fields[1].starts_with('*') && schedule.hours.count() < 24;
  return schedule;
}

// The first local time after `after` that matches. Both count seconds as if the local zone were UTC.
std::optional<time_t> next_reading(const Schedule& schedule, time_t after) {
  const time_t today = after - after % kDaySeconds;
  // The rarest date, 29 February on one given weekday, can be 40 years away.
  for (time_t day = today; day < today + 41 * 366 * kDaySeconds; day += kDaySeconds) {
    tm date{};
    ::gmtime_r(&day, &date);
    const bool by_number = schedule.days[date.tm_mday];
    const bool by_name = schedule.weekdays[date.tm_wday];
    if (!schedule.months[date.tm_mon + 1]) continue;
    if (!(schedule.either_day ? by_number || by_name : by_number && by_name)) continue;
    for (time_t minute = 0; minute < 24 * 60; ++minute) {
      const time_t reading = day + minute * 60;
      if (reading > after && schedule.hours[minute / 60] && schedule.minutes[minute % 60]) return reading;
    }
  }
  return std::nullopt;
}

time_t utc_offset(time_t instant) {
  tm local{};
  ::localtime_r(&instant, &local);
  return local.tm_gmtoff;
}

// The first instant after `from`, up to `to`, whose offset is not `offset`.
std::optional<time_t> next_change(time_t from, time_t to, time_t offset) {
  for (time_t before = from; before < to; before += kDaySeconds) {
    time_t changed = std::min(before + kDaySeconds, to);
    if (utc_offset(changed) == offset) continue;
    while (changed - before > 1) {
      const time_t middle = before + (changed - before) / 2;
      (utc_offset(middle) == offset ? before : changed) = middle;
    }
    return changed;
  }
  return std::nullopt;
}

// Whether the local clock showed this instant's reading once already, before it was put back.
bool is_repeat(time_t instant) {
  const time_t earlier = utc_offset(instant - kDaySeconds);
  const time_t put_back = earlier - utc_offset(instant);
  return put_back > 0 && utc_offset(instant - put_back) == earlier;
}

}  // namespace

Result<WallTime> next_run(std::string_view expression, WallTime after) {
  const Schedule schedule = KUME_TRY(parse(expression));
  ::tzset();
  time_t from = WallClock::to_time_t(after);
  time_t offset = utc_offset(from);
  while (const std::optional<time_t> reading = next_reading(schedule, from + offset)) {
    const time_t instant = *reading - offset;
    if (const std::optional<time_t> change = next_change(from, instant, offset)) {
      offset = utc_offset(*change);
      const bool skipped = *reading < *change + offset;
      if (skipped && schedule.fixed_hours) return WallClock::from_time_t(*change);
      from = *change - 1;
    } else if (schedule.fixed_hours && is_repeat(instant)) {
      from = instant;
    } else {
      return WallClock::from_time_t(instant);
    }
  }
  return error("{} names no date that exists", quote(expression));
}

}  // namespace kume::config
