#include "routes/services.h"

namespace kume::routes {
namespace {

constexpr std::string_view kRetrySoon = "Retry-After: 1\r\n";

}  // namespace

void Services::derive(const http::Reply& reply, std::string password, std::string salt, ScryptCost cost,
                      std::function<void(const std::string&)> then, std::function<void()> refused) const {
  auto key = std::make_shared<std::optional<std::string>>();
  auto work = [key, cost, password = std::move(password), salt = std::move(salt)] {
    *key = scrypt(password, salt, cost);
  };
  auto done = [key, reply, then = std::move(then), refused = std::move(refused)](bool ran) {
    if (!ran && refused) refused();
    if (!ran) return reply.fail(503, "havuz_dolu", kRetrySoon);
    if (!*key) return reply.fail(500, "turetme");
    then(**key);
  };
  pool_.submit({std::move(work), std::move(done), [reply] { return reply.client_gone(); }});
}

void Services::query(const http::Reply& reply, store::Operation operation,
                     std::function<void(const store::Outcome&)> then) const {
  store_.submit(std::move(operation),
                [reply, then = std::move(then)](const store::StoreResult<store::Outcome>& outcome) {
                  if (!outcome) return reply.fail(503, "depo_yok", kRetrySoon);
                  then(*outcome);
                });
}

void Services::submit(store::Operation operation) const {
  store_.submit(std::move(operation), [](const store::StoreResult<store::Outcome>&) {});
}

}  // namespace kume::routes
