#pragma once

#include <string>

// The keeper is the supervisor's program under another name. It holds a copy of every descriptor and of
// the latest state, and writes the logs. If the supervisor dies it carries on, and hands all it holds to
// the next one.
namespace kume::keeper {

inline constexpr const char* kProgramName = "kume-keeper";

// Its channel to the supervisor is fd 3, fd 4 is the runtime directory's lock, and fd 5 is
// Inheritance::connection.
int run(const std::string& runtime_dir);

}  // namespace kume::keeper
