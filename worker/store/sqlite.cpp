#include "store/sqlite.h"

#include <Poco/Data/SQLite/Connector.h>
#include <Poco/Data/Session.h>
#include <Poco/Data/Statement.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "common/fd.h"

namespace kume::store {
namespace {

using Poco::Data::Session;
using Poco::Data::Keywords::into;
using Poco::Data::Keywords::useRef;
using Kind = Operation::Kind;
using Status = Outcome::Status;

constexpr std::string_view kInMemory = ":memory:";

// `expires` is in milliseconds since 1970, so that it outlasts a reboot; 0 is never.
constexpr const char* kSchema[] = {
    "CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL, count INTEGER NOT NULL,"
    " owner TEXT NOT NULL, expires INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE INDEX by_owner ON entries (owner) WHERE owner != ''",
    "CREATE INDEX by_expiry ON entries (expires) WHERE expires != 0",
};

// Gives the number of rows. Poco compiles a statement anew each time it runs, so none is worth keeping.
template <class... Bindings>
size_t execute(Session& session, const std::string& sql, const Bindings&... bindings) {
  Poco::Data::Statement statement(session);
  ((statement << sql), ..., bindings);
  return statement.execute();
}

// The operations on the table, inside one transaction.
class Table {
 public:
  explicit Table(Session& session) : session_(session) {}

  Outcome apply(const Operation& operation) {
    if (operation.kind == Kind::kList) return {.found = list(operation.owner)};
    const std::optional<Row> row = find(operation.key);
    if (operation.kind == Kind::kAdd) return add(operation, row ? *row : new_row(operation));
    if (operation.kind == Kind::kInsert) return {row ? Status::kTaken : insert(operation)};
    if (!row) return {Status::kAbsent};
    if (operation.kind == Kind::kGet) return {.found = {{row->value, remaining(row->expires)}}};
    if (row->owner != operation.owner) return {Status::kTaken};
    execute(session_, "DELETE FROM entries WHERE key = ?", useRef(operation.key));
    return {};
  }

 private:
  struct Row {
    std::string value;
    Poco::Int64 count = 0;
    std::string owner;
    Poco::Int64 expires = 0;
  };

  Outcome add(const Operation& operation, Row row) {
    row.count += operation.number;
    put(operation.key, row);
    return {.count = row.count, .remaining = remaining(row.expires)};
  }

  Status insert(const Operation& operation) {
    if (!operation.owner.empty() && std::ssize(list(operation.owner)) >= operation.number) {
      return Status::kOverLimit;
    }
    put(operation.key, new_row(operation));
    return Status::kDone;
  }

  // Each row that will expire clears away several that have.
  Row new_row(const Operation& operation) {
    if (operation.lifetime == kForever) return {operation.value, 0, operation.owner, 0};
    execute(session_,
            "DELETE FROM entries WHERE key IN"
            " (SELECT key FROM entries WHERE expires != 0 AND expires <= ? LIMIT 8)",
            useRef(now_));
    return {operation.value, 0, operation.owner, now_ + operation.lifetime.count()};
  }

  std::optional<Row> find(const std::string& key) {
    Row row;
    const size_t found =
        execute(session_, "SELECT value, count, owner, expires FROM entries WHERE key = ?", into(row.value),
                into(row.count), into(row.owner), into(row.expires), useRef(key));
    if (found == 0 || (row.expires != 0 && row.expires <= now_)) return std::nullopt;
    return row;
  }

  void put(const std::string& key, const Row& row) {
    execute(session_, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", useRef(key), useRef(row.value),
            useRef(row.count), useRef(row.owner), useRef(row.expires));
  }

  std::vector<Outcome::Entry> list(const std::string& owner) {
    std::vector<std::string> values;
    std::vector<Poco::Int64> expiries;
    execute(session_, "SELECT value, expires FROM entries WHERE owner = ? AND owner != '' AND expires > ?",
            into(values), into(expiries), useRef(owner), useRef(now_));
    std::vector<Outcome::Entry> found(values.size());
    for (size_t i = 0; i < found.size(); ++i) found[i] = {std::move(values[i]), remaining(expiries[i])};
    return found;
  }

  Lifetime remaining(Poco::Int64 expires) const { return expires == 0 ? kForever : Lifetime(expires - now_); }

  Session& session_;
  Poco::Int64 now_ = WallClock::now().time_since_epoch() / Lifetime(1);
};

class Sqlite final : public Backend {
 public:
  Sqlite(std::string path, Duration timeout) : path_(std::move(path)), timeout_(timeout) {}

  // SQLite's writers poll for its lock, in ever longer sleeps, which wastes the disk's time and starves some.
  // So workers first queue for an flock on a separate file.
  void lock_for_writing() override {
    if (lock_file_ && !std::exchange(locked_, true)) ::flock(lock_file_.get(), LOCK_EX);
  }

  StoreResult<std::vector<Outcome>> run(std::span<const Operation> batch, TimePoint deadline) override {
    auto outcomes = try_run(batch, deadline);
    if (!outcomes) roll_back();
    if (std::exchange(locked_, false)) ::flock(lock_file_.get(), LOCK_UN);
    return outcomes;
  }

 private:
  StoreResult<std::vector<Outcome>> try_run(std::span<const Operation> batch, TimePoint deadline) try {
    if (!opened_) KUME_TRY(open());
    if (was_deleted_or_replaced()) {
      return error("{} has been deleted or replaced: put it back, or restart the workers", path_);
    }
    std::vector<Outcome> outcomes;
    if (batch.empty()) return outcomes;
    const bool writes = std::any_of(batch.begin(), batch.end(), std::mem_fn(&Operation::writes));
    if (writes) lock_for_writing();
    execute(*session_, writes ? "BEGIN IMMEDIATE" : "BEGIN");
    if (Clock::now() > deadline) return error("{} stayed locked for too long", path_);
    int version = 0;
    execute(*session_, "PRAGMA user_version", into(version));  // a newer worker may have come since
    if (version != kSchemaVersion) return unknown_schema(path_, std::to_string(version));
    Table table(*session_);
    for (const Operation& operation : batch) outcomes.push_back(table.apply(operation));
    execute(*session_, "COMMIT");
    return outcomes;
  } catch (const Poco::Exception& failure) {
    return explain(failure.message());
  }

  // Poco's exceptions keep SQLite's message but not always its code, so only the text can classify them.
  StoreError explain(const std::string& message) const {
    Error failure = error("cannot use {}: {}", path_, message);
    const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
    if (says("readonly database") || says("unable to open database")) {
      failure.message += "; its directory and its -wal and -shm files must be writable too";
      return permanent(failure);
    }
    if (says("not a database") || says("malformed") || says("no such table")) return permanent(failure);
    return StoreError(failure);
  }

  // SQLite would go on committing to a file that no new worker can open.
  bool was_deleted_or_replaced() const {
    struct stat named{};
    return path_ != kInMemory && (::stat(path_.c_str(), &named) != 0 || named.st_dev != file_.st_dev ||
                                  named.st_ino != file_.st_ino);
  }

  // The connection stays, as a database in memory would go with it.
  void roll_back() try {
    if (session_) execute(*session_, "ROLLBACK");
  } catch (const Poco::Exception&) {  // NOLINT(bugprone-empty-catch): no transaction was open
  }

  StoreResult<> open() {
    const bool on_disk = path_ != kInMemory;
    if (!session_) {
      if (on_disk) KUME_TRY(open_privately(path_));  // SQLite's other files take this one's mode
      // SQLite would read a name that begins with "file:" as a URI.
      const std::string name = on_disk && !path_.starts_with('/') ? "./" + path_ : path_;
      session_.emplace(Poco::Data::SQLite::Connector().createSession(name, 1));
      // Newer Poco issues its own BEGIN inside any transaction that it did not begin, which fails. Its
      // begin() cannot be IMMEDIATE in every version, so we leave it believing that one is always open.
      session_->begin();
      execute(*session_, "COMMIT");
      if (on_disk) ::stat(path_.c_str(), &file_);
    }
    execute(*session_,
            fmt::format("PRAGMA busy_timeout = {}", std::min<int64_t>(timeout_ / Lifetime(1), INT32_MAX)));
    const bool exists = KUME_TRY(has_schema());
    execute(*session_, "PRAGMA synchronous = FULL");
    if (on_disk && !lock_file_) lock_file_ = KUME_TRY(open_privately(path_ + "-turns"));
    if (on_disk) use_write_ahead_log();
    if (!exists) KUME_TRY(create_schema());
    opened_ = true;
    return {};
  }

  static StoreResult<Fd> open_privately(const std::string& path) {
    Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (file) return file;
    Error failure = errno_error("cannot open {}", path);
    for (const int code : {ENOENT, EACCES, EPERM, EROFS, EISDIR, ENOTDIR, ELOOP, ENAMETOOLONG}) {
      if (failure.code == code) return permanent(failure);
    }
    return failure;
  }

  // False for an empty database. It writes nothing.
  StoreResult<bool> has_schema() {
    int version = 0;
    int tables = 0;
    execute(*session_, "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version",
            into(version), into(tables));
    if (version == kSchemaVersion) return true;
    if (version != 0) return unknown_schema(path_, std::to_string(version));
    if (tables == 0) return false;
    return permanent(error("{} is another program's database: name a new file", path_));
  }

  // The file remembers it, but a restored copy may not.
  void use_write_ahead_log() {
    std::string mode;
    execute(*session_, "PRAGMA journal_mode", into(mode));
    if (mode == "wal") return;
    lock_for_writing();  // two that switch at once would fail without waiting
    execute(*session_, "PRAGMA journal_mode = WAL", into(mode));
  }

  StoreResult<> create_schema() {
    lock_for_writing();
    if (KUME_TRY(has_schema())) return {};
    execute(*session_, "BEGIN IMMEDIATE");
    for (const char* sql : kSchema) execute(*session_, sql);
    execute(*session_, fmt::format("PRAGMA user_version = {}", kSchemaVersion));
    execute(*session_, "COMMIT");
    return {};
  }

  std::string path_;
  Duration timeout_;
  Fd lock_file_;
  bool locked_ = false;
  std::optional<Session> session_;
  struct stat file_{};   // the session's
  bool opened_ = false;  // and its schema is in place
};

}  // namespace

std::unique_ptr<Backend> make_sqlite(const std::string& path, Duration timeout) {
  return std::make_unique<Sqlite>(path, timeout);
}

}  // namespace kume::store
