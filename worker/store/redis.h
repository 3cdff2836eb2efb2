#pragma once

#include "store/backend.h"

namespace kume::store {

Result<std::unique_ptr<Backend>> make_redis(const std::string& url, Duration timeout);

}  // namespace kume::store
