#pragma once

#include "base/thread_pool.h"
#include "http/reply.h"
#include "routes/crypto.h"
#include "store/store.h"

namespace kume::routes {

// The slow things that a handler may ask for. Each call either goes on with `then`, on the loop, or answers
// the request with the failure.
class Services {
 public:
  Services(ThreadPool& pool, store::Store& store) : pool_(pool), store_(store) {}

  // scrypt, on the pool. `refused` is told if the pool did not run it.
  void derive(const http::Reply& reply, std::string password, std::string salt, ScryptCost cost,
              std::function<void(const std::string& key)> then, std::function<void()> refused = {}) const;
  // One operation on the store, once it is committed.
  void query(const http::Reply& reply, store::Operation operation,
             std::function<void(const store::Outcome&)> then) const;
  // An operation on the store whose outcome is ignored.
  void submit(store::Operation operation) const;

 private:
  ThreadPool& pool_;
  store::Store& store_;
};

}  // namespace kume::routes
