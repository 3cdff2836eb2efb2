#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace kume::daemon {

// A sentence that may end with the reason for a worker's exit, without the paths and commands in that reason.
std::string public_text(std::string sentence);

// The summary and the detail of the reason for an exit; see api::ExitInfo.
std::pair<std::string, std::string> split_reason(std::string_view reason);

}  // namespace kume::daemon
