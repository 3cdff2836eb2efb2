#pragma once

#include "store/backend.h"

namespace kume::store {

std::unique_ptr<Backend> make_sqlite(const std::string& path, Duration timeout);

}  // namespace kume::store
