#pragma once

#include <chrono>

namespace kume {

// CLOCK_MONOTONIC: it never steps, and its readings mean the same in every process of one boot.
using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

// Only for what people read, and for cron expressions.
using WallClock = std::chrono::system_clock;
using WallTime = WallClock::time_point;

inline double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace kume
