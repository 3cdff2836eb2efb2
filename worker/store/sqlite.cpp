#include "store/sqlite.h"

#include <Poco/Data/SQLite/Connector.h>
#include <Poco/Data/Session.h>
#include <Poco/Data/Statement.h>
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "common/fd.h"

namespace kume::store {
namespace {

using Poco::Data::Session;
using Poco::Data::Statement;
using Poco::Data::Keywords::into;
using Poco::Data::Keywords::use;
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

template <class... Bindings>
Statement prepare(Session& session, const std::string& sql, const Bindings&... bindings) {
  Statement statement(session);
  ((statement << sql), ..., bindings);
  return statement;
}

// The operations on the table, inside a transaction. Its statements are bound to its own members.
class Table {
 public:
  explicit Table(Session& session)
      : find_(prepare(session,
                      "SELECT value, count, owner, expires FROM entries WHERE key = ? AND"
                      " (expires = 0 OR expires > ?)",
                      into(row_.value), into(row_.count), into(row_.owner), into(row_.expires), use(key_),
                      use(now_))),
        put_(prepare(session, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", use(key_),
                     use(row_.value), use(row_.count), use(row_.owner), use(row_.expires))),
        erase_(prepare(session, "DELETE FROM entries WHERE key = ?", use(key_))),
        list_(prepare(session,
                      "SELECT value, expires FROM entries WHERE owner = ? AND owner != '' AND expires > ?",
                      into(values_), into(expiries_), use(row_.owner), use(now_))),
        purge_(prepare(session,
                       "DELETE FROM entries WHERE key IN"
                       " (SELECT key FROM entries WHERE expires != 0 AND expires <= ? LIMIT 8)",
                       use(now_))) {}

  Outcome apply(const Operation& operation) {
    now_ = std::chrono::duration_cast<Lifetime>(WallClock::now().time_since_epoch()).count();
    if (operation.kind == Kind::kList) return {.found = list(operation.owner)};
    key_ = operation.key;
    const bool exists = find_.execute() > 0;
    if (operation.kind == Kind::kAdd) return add(operation, exists);
    if (operation.kind == Kind::kInsert) return {exists ? Status::kTaken : insert(operation)};
    if (!exists) return {Status::kAbsent};
    if (operation.kind == Kind::kGet) return {.found = {{row_.value, remaining(row_.expires)}}};
    if (row_.owner != operation.owner) return {Status::kTaken};
    erase_.execute();
    return {};
  }

 private:
  Outcome add(const Operation& operation, bool exists) {
    if (!exists) begin_row(operation);
    row_.count += operation.number;
    put_.execute();
    return {.count = row_.count, .remaining = remaining(row_.expires)};
  }

  Status insert(const Operation& operation) {
    if (!operation.owner.empty() && std::ssize(list(operation.owner)) >= operation.number) {
      return Status::kOverLimit;
    }
    begin_row(operation);
    put_.execute();
    return Status::kDone;
  }

  void begin_row(const Operation& operation) {
    row_ = {operation.value, 0, operation.owner, 0};
    if (operation.lifetime == kForever) return;
    row_.expires = now_ + operation.lifetime.count();
    purge_.execute();  // each row that will expire clears several that have
  }

  std::vector<Outcome::Entry> list(const std::string& owner) {
    row_.owner = owner;
    values_.clear();
    expiries_.clear();
    list_.execute();
    std::vector<Outcome::Entry> found(values_.size());
    for (size_t i = 0; i < found.size(); ++i) found[i] = {std::move(values_[i]), remaining(expiries_[i])};
    return found;
  }

  Lifetime remaining(Poco::Int64 expires) const { return expires == 0 ? kForever : Lifetime(expires - now_); }

  struct {
    std::string value;
    Poco::Int64 count = 0;
    std::string owner;
    Poco::Int64 expires = 0;
  } row_;
  std::string key_;
  Poco::Int64 now_ = 0;
  std::vector<std::string> values_;
  std::vector<Poco::Int64> expiries_;
  Statement find_, put_, erase_, list_, purge_;
};

// An open database with the statements that every batch needs.
struct Database {
  explicit Database(const Session& opened)
      : session(opened),
        begin_reading(prepare(session, "BEGIN")),
        begin_writing(prepare(session, "BEGIN IMMEDIATE")),
        commit(prepare(session, "COMMIT")),
        read_version(prepare(session, "SELECT user_version FROM pragma_user_version", into(version))),
        table(session) {}

  Session session;
  int version = 0;
  Statement begin_reading, begin_writing, commit, read_version;
  Table table;
};

class Sqlite final : public Backend {
 public:
  Sqlite(std::string path, Duration timeout) : path_(std::move(path)), timeout_(timeout) {}

  // SQLite's writers poll for its lock, in ever longer sleeps, which wastes the disk's time and starves some.
  // Ours queue in the kernel first, on a file of their own.
  void await_turn() override {
    if (turns_ && !std::exchange(has_turn_, true)) ::flock(turns_.get(), LOCK_EX);
  }

  Result<std::vector<Outcome>> run(std::span<const Operation> batch, TimePoint deadline) override {
    auto outcomes = try_run(batch, deadline);
    if (!outcomes) roll_back();
    if (std::exchange(has_turn_, false)) ::flock(turns_.get(), LOCK_UN);
    return outcomes;
  }

 private:
  Result<std::vector<Outcome>> try_run(std::span<const Operation> batch, TimePoint deadline) try {
    if (!database_) KUME_TRY(open());
    std::vector<Outcome> outcomes;
    if (batch.empty()) return outcomes;
    const bool writes = std::any_of(batch.begin(), batch.end(), std::mem_fn(&Operation::writes));
    if (writes) await_turn();
    (writes ? database_->begin_writing : database_->begin_reading).execute();
    if (Clock::now() > deadline) return error("{} stayed locked for too long", path_);
    database_->read_version.execute();  // a newer worker may have come since
    if (database_->version != kSchemaVersion)
      return unknown_schema(path_, std::to_string(database_->version));
    for (const Operation& operation : batch) outcomes.push_back(database_->table.apply(operation));
    database_->commit.execute();
    return outcomes;
  } catch (const Poco::Exception& failure) {
    const bool foreign = failure.message().find("not a database") != std::string::npos;
    return Error{fmt::format("cannot use {}: {}", path_, failure.message()), foreign ? kWrongStore : 0};
  }

  // The connection stays, as a database in memory would go with it.
  void roll_back() try {
    database_.reset();
    if (session_) execute("ROLLBACK");
  } catch (const Poco::Exception&) {  // NOLINT(bugprone-empty-catch): no transaction was open
  }

  Result<> open() {
    const bool on_disk = path_ != kInMemory;
    if (!session_) {
      if (on_disk) KUME_TRY(open_privately(path_));  // SQLite's other files take this one's mode
      // SQLite would read a name that begins with "file:" as a URI.
      const std::string name = on_disk && !path_.starts_with('/') ? "./" + path_ : path_;
      session_.emplace(Poco::Data::SQLite::Connector().createSession(name, 1));
    }
    execute(fmt::format("PRAGMA busy_timeout = {}", std::min<int64_t>(timeout_ / Lifetime(1), INT32_MAX)));
    const bool exists = KUME_TRY(has_schema());
    execute("PRAGMA synchronous = FULL");
    if (on_disk && !turns_) turns_ = KUME_TRY(open_privately(path_ + "-turns"));
    if (on_disk) use_write_ahead_log();
    if (!exists) KUME_TRY(create_schema());
    database_.emplace(*session_);
    return {};
  }

  static Result<Fd> open_privately(const std::string& path) {
    Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (file) return file;
    Error failure = errno_error("cannot open {}", path);
    for (const int lasting : {ENOENT, EACCES, EISDIR, ENOTDIR}) {
      if (failure.code == lasting) failure.code = kWrongStore;
    }
    return failure;
  }

  // False for an empty database. It writes nothing.
  Result<bool> has_schema() {
    int version = 0;
    int tables = 0;
    execute("SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version",
            into(version), into(tables));
    if (version == kSchemaVersion) return true;
    if (version != 0) return unknown_schema(path_, std::to_string(version));
    if (tables == 0) return false;
    return Error{fmt::format("{} is another program's database: name a new file", path_), kWrongStore};
  }

  // The file remembers it, but a restored copy may not.
  void use_write_ahead_log() {
    std::string mode;
    execute("PRAGMA journal_mode", into(mode));
    if (mode == "wal") return;
    await_turn();  // two that switch at once would fail without waiting
    execute("PRAGMA journal_mode = WAL", into(mode));
  }

  Result<> create_schema() {
    await_turn();
    if (KUME_TRY(has_schema())) return {};
    execute("BEGIN IMMEDIATE");
    for (const char* sql : kSchema) execute(sql);
    execute(fmt::format("PRAGMA user_version = {}", kSchemaVersion));
    execute("COMMIT");
    return {};
  }

  template <class... Bindings>
  void execute(const std::string& sql, const Bindings&... bindings) {
    prepare(*session_, sql, bindings...).execute();
  }

  std::string path_;
  Duration timeout_;
  Fd turns_;
  bool has_turn_ = false;
  std::optional<Session> session_;
  std::optional<Database> database_;
};

}  // namespace

std::unique_ptr<Backend> make_sqlite(const std::string& path, Duration timeout) {
  return std::make_unique<Sqlite>(path, timeout);
}

}  // namespace kume::store
