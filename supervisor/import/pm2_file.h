#pragma once

#include <boost/json/value.hpp>

#include "import/formats.h"

namespace kume::importer {

// The object that a PM2 file describes. A JavaScript file is run by `node`.
Result<boost::json::value> read_pm2_file(const config::Source& source, Syntax syntax);

}  // namespace kume::importer
