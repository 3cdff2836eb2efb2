#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/clock.h"
#include "common/result.h"

// Durations, sizes and signals, as people write and read them.
namespace kume::config {

Result<Duration> parse_duration(std::string_view text);
std::string duration_text(Duration duration);  // `250ms`, `1.5s`, `2m5s`, `3d4h`

Result<uint64_t> parse_size(std::string_view text);
std::string size_text(uint64_t bytes);  // `4.2MB`

Result<bool> parse_boolean(std::string_view text);  // `true`, `yes`, `on`, `1`, or their opposites

Result<int> parse_signal(std::string_view text);  // `TERM`, `sigterm` or `15`
std::string signal_name(int signal);              // `SIGTERM`

std::string_view limit_name(int resource);  // `nofile` for RLIMIT_NOFILE

}  // namespace kume::config
