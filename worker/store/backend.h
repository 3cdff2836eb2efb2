#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/result.h"

// A store holds counters and entries under keys; one key is never used for both. Either may expire, and an
// entry that expires may have an owner.
namespace kume::store {

using Lifetime = std::chrono::milliseconds;
inline constexpr Lifetime kForever{0};

// Of the layout in both back ends, and of the values that the routes put there.
inline constexpr int kSchemaVersion = 1;

struct StoreError {
  enum class Kind {
    kTemporary,  // the store is down, busy or full, and may come back
    kPermanent,  // waiting will not help: a newer schema, a wrong password or path, no right to write
  };

  explicit StoreError(Error cause, Kind how = Kind::kTemporary)
      : message(std::move(cause.message)), kind(how) {}

  std::string message;
  Kind kind;
};

inline StoreError permanent(Error cause) {
  return StoreError(std::move(cause), StoreError::Kind::kPermanent);
}

// A plain Error that is returned as one of these counts as temporary.
template <class T = std::monostate>
using StoreResult = Result<T, StoreError>;

struct Operation {
  enum class Kind {
    kAdd,     // adds `number` to a counter, whose lifetime runs from its first addition
    kInsert,  // kTaken if the key is in use; kOverLimit if the owner already has `number` entries
    kGet,     // finds the entry, or kAbsent
    kRemove,  // an entry or a counter; kAbsent, or kTaken if its owner is not `owner`
    kList,    // finds the owner's entries, in no particular order
  };
  Kind kind;
  std::string key;
  std::string value;
  std::string owner;
  int64_t number = 0;
  Lifetime lifetime = kForever;

  bool writes() const { return kind != Kind::kGet && kind != Kind::kList; }
};

struct Outcome {
  enum class Status { kDone, kAbsent, kTaken, kOverLimit };
  struct Entry {
    std::string value;
    Lifetime remaining;
  };
  Status status = Status::kDone;
  int64_t count = 0;              // after an addition
  Lifetime remaining = kForever;  // of that counter
  std::vector<Entry> found;
};

// Blocks, and is used by one thread at a time. It connects when it must, after a failure too.
class Backend {
 public:
  virtual ~Backend() = default;
  // Takes the lock that writers share across workers, until the end of the next `run`. `run` would take it
  // anyway; calling this first lets the caller collect a larger batch while it waits.
  virtual void lock_for_writing() {}
  // Carries out the operations in order, with no other worker's in between, and commits them together.
  // After an error they may or may not have been committed. Nobody waits
  // for the answer past `deadline`.
  virtual StoreResult<std::vector<Outcome>> run(std::span<const Operation> batch, TimePoint deadline) = 0;
};

// For `sqlite:PATH`, `sqlite::memory:` or a `redis://` URL. It touches nothing yet. `timeout` bounds each
// wait for a lock or the network.
Result<std::unique_ptr<Backend>> make_backend(const std::string& location, Duration timeout);

// The error for a store with another schema version.
StoreError unknown_schema(std::string_view store, std::string_view version);

}  // namespace kume::store
