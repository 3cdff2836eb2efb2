#include "logs/query.h"

#include <algorithm>
#include <map>
#include <queue>

#include "logs/archives.h"
#include "logs/cursor.h"
#include "logs/directory.h"
#include "logs/filter.h"
#include "logs/parse.h"

namespace kume::logs {
namespace {

// One log's next record in the direction of travel.
struct Input {
  Cursor cursor;
  Record head;
  bool skipped = false;  // the log is raw, so its existing lines are left out
};

// Orders the inputs' heads. Ties go by the order of the logs, the same way in both directions.
using Key = std::pair<WallTime, size_t>;

class MergingReader final : public Reader {
 public:
  MergingReader(Query query, Filter filter) : query_(std::move(query)), filter_(std::move(filter)) {}

  Result<> start() {
    std::map<std::string, std::vector<std::string>> rotated;  // by directory
    for (const Log& log : query_.logs) {
      if (!rotated.contains(log.dir)) rotated[log.dir] = list_rotated_files(log.dir);
      History history = open_history(log, rotated[log.dir]);
      for (const Error& failure : history.unreadable) note(log, failure.message);
      waiting_.push_back(inputs_.size());
      inputs_.push_back({KUME_TRY(Cursor::open(log, query_.follow, std::move(history.segments)))});
      auto& [cursor, head, skipped] = inputs_.back();
      if (query_.since || query_.until || query_.worker || query_.stream) skipped = KUME_TRY(is_raw(cursor));
      if (skipped) {
        note(log, fmt::format("the log of {} is in the raw format, which records {}", log.service,
                              query_.stream ? "no stream" : "neither time nor worker"));
      } else if (!query_.last) {
        KUME_TRY(query_.since ? cursor.seek(*query_.since) : cursor.rewind());
      } else if (query_.until) {
        KUME_TRY(cursor.seek_past(*query_.until));
      }
    }
    if (!inputs_.empty() && std::ranges::all_of(inputs_, &Input::skipped)) return Error{notes_.back().text};
    std::reverse(notes_.begin(), notes_.end());
    return query_.last ? step_back(*query_.last) : Result<>();
  }

  Result<std::optional<Record>> next() override {
    if (!notes_.empty()) {
      std::optional<Record> note = std::move(notes_.back());
      notes_.pop_back();
      note->text.insert(0, "skipped: ");
      return note;
    }
    // A log that never runs dry must not keep the others from being looked at.
    if (!waiting_.empty() && (ready_.empty() || Clock::now() - polled_ > kFollowInterval)) {
      for (const size_t index : std::exchange(waiting_, {})) KUME_TRY(step_forward(index));
      polled_ = Clock::now();
    }
    if (ready_.empty()) return std::optional<Record>();
    const size_t index = ready_.top().second;
    ready_.pop();
    std::optional<Record> record = std::move(inputs_[index].head);
    KUME_TRY(step_forward(index));
    return record;
  }

 private:
  void note(const Log& log, std::string text) {
    notes_.push_back({.service = log.service, .stream = Stream::kume, .text = std::move(text)});
  }

  // A few lines that another program has appended do not make a log raw.
  static Result<bool> is_raw(Cursor& cursor) {
    const Cursor::Position end = cursor.position();
    const std::string& service = cursor.log().service;
    bool raw = false;
    for (int count = 0; count < 64 && !service.empty(); ++count) {
      const Cursor::Line line = KUME_TRY(cursor.previous());
      if (!line) break;
      raw = !parse_line(service, *line).time;
      if (!raw) break;
    }
    cursor.move_to(end);
    return raw;
  }

  // A raw line has only its file's time.
  Key key(size_t index) const {
    const Input& input = inputs_[index];
    return {input.head.time.value_or(input.cursor.position().segment->modified()), index};
  }

  Result<> step_forward(size_t index) {
    auto& [cursor, head, skipped] = inputs_[index];
    while (const Cursor::Line line = KUME_TRY(cursor.next())) {
      if (!query_.until && !filter_.may_match(*line)) {
        cursor.skip_ahead(may_match_);
        continue;
      }
      head = parse_line(cursor.log().service, *line, true);
      if (query_.until && head.time > query_.until) return {};
      if (!filter_.matches(head, skipped)) continue;
      if (!query_.exact && line->find("\\x") != line->npos) head = parse_line(cursor.log().service, *line);
      ready_.push(key(index));
      return {};
    }
    if (query_.follow) waiting_.push_back(index);
    return {};
  }

  Result<bool> find_previous(Input& input) {
    if (input.skipped) return false;
    while (const Cursor::Line line = KUME_TRY(input.cursor.previous())) {
      if (!query_.since && !filter_.may_match(*line)) {
        input.cursor.skip_back(may_match_);
        continue;
      }
      input.head = parse_line(input.cursor.log().service, *line, true);
      if (query_.since && input.head.time && *input.head.time < *query_.since) break;
      if (filter_.matches(input.head)) return true;
    }
    return false;
  }

  // Leaves each cursor before its share of the last `count` records.
  Result<> step_back(uint64_t count) {
    std::vector<Cursor::Position> starts;
    std::priority_queue<Key> newest;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      starts.push_back(inputs_[index].cursor.position());
      if (count > 0 && KUME_TRY(find_previous(inputs_[index]))) newest.push(key(index));
    }
    while (!newest.empty()) {
      const size_t index = newest.top().second;
      newest.pop();
      starts[index] = inputs_[index].cursor.position();
      if (--count == 0) break;
      if (KUME_TRY(find_previous(inputs_[index]))) newest.push(key(index));
    }
    for (size_t index = 0; index < inputs_.size(); ++index) inputs_[index].cursor.move_to(starts[index]);
    return {};
  }

  Query query_;
  Filter filter_;
  Cursor::Wanted may_match_ = [this](std::string_view lines) { return filter_.may_match(lines); };
  std::vector<Input> inputs_;
  std::vector<Record> notes_;  // still to be given, from the back
  std::priority_queue<Key, std::vector<Key>, std::greater<>> ready_;
  std::vector<size_t> waiting_;  // inputs that have no head for now
  TimePoint polled_;
};

}  // namespace

Result<std::unique_ptr<Reader>> Reader::open(Query query) {
  Filter filter = KUME_TRY(Filter::create(query));
  auto reader = std::make_unique<MergingReader>(std::move(query), std::move(filter));
  KUME_TRY(reader->start());
  return std::unique_ptr<Reader>(std::move(reader));
}

std::vector<std::string> logged_services(const std::string& dir) {
  std::vector<std::string> names;
  for (const std::string& name : list_directory(dir)) {
    const size_t end = name.rfind(".log");
    if (end == name.npos || name[0] == '.' || name.starts_with("@events.log")) continue;
    if (end + 4 == name.size() || is_rotated_file(name)) names.push_back(name.substr(0, end));
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace kume::logs
