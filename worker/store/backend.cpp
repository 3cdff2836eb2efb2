#include "store/backend.h"

#include "store/redis.h"
#include "store/sqlite.h"

namespace kume::store {

Result<std::unique_ptr<Backend>> make_backend(const std::string& location, Duration timeout) {
  constexpr std::string_view kSqlite = "sqlite:";
  if (location.starts_with("redis://")) return make_redis(location, timeout);
  if (location.starts_with(kSqlite) && location != kSqlite) {
    return make_sqlite(location.substr(kSqlite.size()), timeout);
  }
  // The text is not quoted, as it may hold a password.
  if (location.starts_with("rediss://")) return error("Redis over TLS (rediss://) is not supported");
  return error("the store must be sqlite:PATH or redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
}

StoreError unknown_schema(std::string_view store, std::string_view version) {
  return permanent(
      error("{} has schema version {}, and this worker knows only version {}: run a newer worker", store,
            version, kSchemaVersion));
}

}  // namespace kume::store
