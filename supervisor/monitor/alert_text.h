#pragma once

#include <string>

#include "logs/record.h"

// How an event reads as an alert.
namespace kume::monitor {

std::string host_name();

// One line: `[HOST] web: worker 0 (pid 7) exited with code 1`.
std::string alert_line(const logs::Record& event);
// The event's JSON, with `host`, and that line as `text`, which Slack and Mattermost show.
std::string webhook_body(const logs::Record& event);
std::string mail_subject(const logs::Record& event);
std::string mail_body(const logs::Record& event);

}  // namespace kume::monitor
