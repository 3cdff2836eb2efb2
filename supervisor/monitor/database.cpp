#include "monitor/database.h"

#include <Poco/Data/SQLite/Connector.h>
#include <Poco/Data/SQLite/SQLiteException.h>
#include <Poco/Data/SQLite/Utility.h>
#include <Poco/Data/Session.h>
#include <Poco/Data/Statement.h>
#include <sqlite3.h>

#include <array>

#include "common/environment.h"
#include "common/latency.h"
#include "config/text.h"

namespace kume::monitor {
namespace {

namespace lite = Poco::Data::SQLite;
using Poco::Data::Session;
using Poco::Data::Statement;
using Poco::Data::Keywords::into;
using Poco::Data::Keywords::useRef;
using Numbers = std::vector<Poco::Int64>;
using Texts = std::vector<std::string>;

constexpr int kVersion = 1;

// `latency` is "BUCKET:COUNT " for each bucket that is not empty. `event` is the JSON without its message.
constexpr const char* kSchema[] = {
    "CREATE TABLE points (tier_ms INTEGER, service TEXT, time_ms INTEGER, span_ms INTEGER, cpu_ms INTEGER,"
    " restarts INTEGER, requests INTEGER, errors INTEGER, cpu_permille INTEGER, rss_bytes INTEGER,"
    " queued INTEGER, p99_us INTEGER, ready_workers INTEGER, latency TEXT,"
    " PRIMARY KEY (tier_ms, service, time_ms)) WITHOUT ROWID",
    "CREATE TABLE events (time_us INTEGER, service TEXT, kind TEXT, level INTEGER, event TEXT, message TEXT,"
    " public_message TEXT)",
    "CREATE UNIQUE INDEX by_time ON events (time_us, service, kind, message)",
    "CREATE INDEX by_service ON events (service, time_us, kind)",
};

// In the table's order.
constexpr std::array kNumbers = {&Point::time_ms,  &Point::span_ms, &Point::cpu_ms,       &Point::restarts,
                                 &Point::requests, &Point::errors,  &Point::cpu_permille, &Point::rss_bytes,
                                 &Point::queued,   &Point::p99_us,  &Point::ready_workers};

Poco::Int64 microseconds_of(WallTime time) { return time.time_since_epoch() / std::chrono::microseconds(1); }

std::string latency_text(const std::vector<uint64_t>& counts) {
  std::string text;
  for (size_t bucket = 0; bucket < counts.size(); ++bucket) {
    if (counts[bucket] > 0) text += fmt::format("{}:{} ", bucket, counts[bucket]);
  }
  return text;
}

std::vector<uint64_t> parse_latency(std::string_view text) {
  std::vector<uint64_t> counts(text.empty() ? 0 : kLatencyBuckets);
  for (const std::string_view pair : config::split(text, ' ')) {
    const size_t colon = pair.find(':');
    const uint64_t bucket = whole_number(pair.substr(0, colon)).value_or(kLatencyBuckets);
    if (bucket < counts.size()) counts[bucket] = whole_number(pair.substr(colon + 1)).value_or(0);
  }
  return counts;
}

template <class... Bindings>
void execute(Session& session, const std::string& sql, const Bindings&... bindings) {
  Statement statement(session);
  ((statement << sql), ..., bindings);
  statement.execute();
}

// Runs `work` as one transaction.
Result<> transact(Session& session, const std::function<void()>& work) {
  sqlite3* handle = lite::Utility::dbHandle(session);
  try {
    execute(session, "BEGIN");
    work();
    execute(session, "COMMIT");
    return {};
  } catch (const Poco::Exception& failure) {
    ::sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
    // Poco has no exception for a file that is not a database.
    const bool damaged =
        dynamic_cast<const lite::CorruptImageException*>(&failure) != nullptr ||
        ::sqlite3_exec(handle, "PRAGMA user_version", nullptr, nullptr, nullptr) == SQLITE_NOTADB;
    return Error{failure.displayText(), damaged ? EBADMSG : 0};
  }
}

// SQLite would otherwise turn each path into an absolute one.
bool keep_paths_relative() {
  static sqlite3_vfs files = *::sqlite3_vfs_find(nullptr);
  files.zName = "relative";
  files.xFullPathname = [](sqlite3_vfs*, const char* path, int size, char* full) {
    ::sqlite3_snprintf(size, full, "%s", path);
    return SQLITE_OK;
  };
  return ::sqlite3_vfs_register(&files, 1) == SQLITE_OK;
}

void write_rows(Session& session, const std::vector<Row>& rows) {
  Numbers tiers;
  Texts services;
  Texts latencies;
  std::array<Numbers, kNumbers.size()> numbers;
  for (const Row& row : rows) {
    tiers.push_back(row.tier_ms);
    services.push_back(row.service);
    latencies.push_back(latency_text(row.point.latency));
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i].push_back(row.point.*kNumbers[i]);
  }
  Statement insert(session);
  insert << "INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", useRef(tiers),
      useRef(services);
  for (Numbers& column : numbers) insert, useRef(column);  // Poco would take a const vector for one value
  (insert, useRef(latencies)).execute();
}

void write_events(Session& session, const std::vector<logs::Record>& events) {
  Numbers times;
  Numbers levels;
  std::array<Texts, 5> texts;
  auto& [services, kinds, lines, messages, public_messages] = texts;
  for (logs::Record event : events) {
    times.push_back(microseconds_of(*event.time));
    levels.push_back(static_cast<int>(event.level));
    services.push_back(event.service);
    kinds.push_back(event.kind);
    messages.push_back(std::exchange(event.text, ""));
    public_messages.push_back(event.public_message.value_or(""));
    lines.push_back(logs::render_json(event));
  }
  execute(session, "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", useRef(times),
          useRef(services), useRef(kinds), useRef(levels), useRef(lines), useRef(messages),
          useRef(public_messages));
}

}  // namespace

Database::Database(std::unique_ptr<Session> session) : session_(std::move(session)) {}
Database::~Database() = default;

Result<std::unique_ptr<Database>> Database::open(const std::string& path, int64_t max_bytes) {
  [[maybe_unused]] static const bool set_up = keep_paths_relative();
  std::unique_ptr<Session> session;
  try {
    session = std::make_unique<Session>(lite::Connector().createSession(path));
  } catch (const Poco::Exception& failure) {
    return Error{failure.displayText()};
  }
  Poco::Int64 version = 0;
  KUME_TRY(transact(*session, [&] {
    execute(*session, "PRAGMA user_version", into(version));
    if (version != 0) return;
    for (const char* statement : kSchema) execute(*session, statement);
    execute(*session, fmt::format("PRAGMA user_version = {}", kVersion));
  }));
  if (version > kVersion)
    return error("it has format {}, from a later Kume, and this one reads format {}", version, kVersion);
  const std::string pragmas = fmt::format(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
      " PRAGMA cache_size = -512; PRAGMA journal_size_limit = 8000000; PRAGMA max_page_count = {}",
      max_bytes / 4096);
  sqlite3* handle = lite::Utility::dbHandle(*session);
  ::sqlite3_busy_timeout(handle, 1000);
  if (::sqlite3_exec(handle, pragmas.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK)
    return Error{::sqlite3_errmsg(handle)};
  return std::make_unique<Database>(std::move(session));
}

Result<> Database::write(const std::vector<Row>& rows, const std::vector<logs::Record>& events) {
  return transact(*session_, [&] {
    if (!rows.empty()) write_rows(*session_, rows);
    if (!events.empty()) write_events(*session_, events);
  });
}

Result<> Database::delete_points(int64_t tier_ms, int64_t before_ms) {
  return transact(*session_, [&] {
    execute(*session_,
            fmt::format("DELETE FROM points WHERE tier_ms = {} AND time_ms < {}", tier_ms, before_ms));
  });
}

Result<> Database::delete_events(WallTime before, int64_t keep_at_most) {
  return transact(*session_, [&] {
    execute(*session_, fmt::format("DELETE FROM events WHERE time_us < {}", microseconds_of(before)));
    execute(*session_, fmt::format("DELETE FROM events WHERE rowid <= (SELECT max(rowid) FROM events) - {}",
                                   keep_at_most));
  });
}

Result<std::vector<Point>> Database::points(int64_t tier_ms, const std::string& service, int64_t since_ms,
                                            int64_t until_ms) {
  std::array<Numbers, kNumbers.size()> numbers;
  Texts latencies;
  KUME_TRY(transact(*session_, [&] {
    Statement select(*session_);
    select << fmt::format(
        "SELECT time_ms, span_ms, cpu_ms, restarts, requests, errors, cpu_permille, rss_bytes, queued, "
        "p99_us,"
        " ready_workers, latency FROM points WHERE tier_ms = {} AND service = ? AND time_ms >= {} AND"
        " time_ms < {} ORDER BY time_ms",
        tier_ms, since_ms, until_ms),
        useRef(service);
    for (Numbers& column : numbers) select, into(column);
    (select, into(latencies)).execute();
  }));
  std::vector<Point> found(latencies.size());
  for (size_t row = 0; row < found.size(); ++row) {
    for (size_t i = 0; i < numbers.size(); ++i) found[row].*kNumbers[i] = numbers[i][row];
    found[row].latency = parse_latency(latencies[row]);
  }
  return found;
}

Result<std::vector<FoundEvent>> Database::events(const EventQuery& query) {
  const bool grouped = query.group_us > 0;
  const char* message = query.trusted ? "message" : "public_message";
  // With max(), SQLite takes the other columns from the row that has the maximum.
  const std::string sql = fmt::format(
      "SELECT {0} AS last, event, {1}, {2} FROM events WHERE service {3} ?1 AND time_us >= {4} AND time_us < "
      "{5}"
      " AND level >= {6} AND (?2 = '' OR instr(',' || ?2 || ',', ',' || kind || ','))"
      " AND (?3 = '' OR instr(lower(service || ' ' || kind || ' ' || {1}), lower(?3))) {7} ORDER BY last "
      "DESC LIMIT {8}",
      grouped ? "max(time_us)" : "time_us", message, grouped ? "count(*)" : "1",
      query.service.find_first_of("*?[") == std::string::npos ? "=" : "GLOB", microseconds_of(query.since),
      microseconds_of(query.until), static_cast<int>(query.level),
      grouped ? fmt::format("GROUP BY kind, time_us / {}", query.group_us) : "", query.limit);
  Numbers times;
  Numbers counts;
  Texts lines;
  Texts messages;
  KUME_TRY(transact(*session_, [&] {
    execute(*session_, sql, into(times), into(lines), into(messages), into(counts), useRef(query.service),
            useRef(query.kinds), useRef(query.search));
  }));
  std::vector<FoundEvent> found;
  for (size_t row = lines.size(); row-- > 0;) {
    Result<logs::Record> record = logs::parse_event(lines[row]);
    if (!record) continue;
    record->text = std::move(messages[row]);
    found.push_back({*std::move(record), counts[row]});
  }
  return found;
}

}  // namespace kume::monitor
