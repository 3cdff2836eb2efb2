#pragma once

#include "base/thread_pool.h"
#include "http/message.h"
#include "routes/crypto.h"

namespace kume::routes {

// The slow things that a handler may ask for. Each call either goes on with `then`, on the loop, or answers
// the request with the failure.
class Services {
 public:
  explicit Services(ThreadPool& pool) : pool_(pool) {}

  // scrypt, on the pool.
  void derive(const http::Reply& reply, std::string password, std::string salt, ScryptCost cost,
              std::function<void(const std::string& key)> then) const;

 private:
  ThreadPool& pool_;
};

}  // namespace kume::routes
