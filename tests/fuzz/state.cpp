// The state that one supervisor hands to the next.
#include <algorithm>
#include <charconv>

#include "daemon/saved_format.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using namespace std::chrono_literals;
using keeper::codec::decode;
using keeper::codec::encode;

template <class T>
std::string checked_encoding(const T& value) {
  std::string text = encode(value);
  const auto again = decode<T>(text);
  require(again && encode(*again) == text, "a record reads back the same", text);
  return text;
}

// Arithmetic on a counter or a time near the end of its type overflows, and no cluster lives that long.
bool has_extreme_number(std::string_view json) {
  for (size_t at = 0; (at = json.find_first_of("123456789", at)) != json.npos;) {
    uint64_t number = UINT64_MAX;
    at = std::from_chars(json.begin() + at, json.end(), number).ptr - json.begin();
    if (number >> 60 != 0 || (number >> 30 != 0 && number >> 32 == 0)) return true;
  }
  return false;
}

// Every worker gets ready, ends when it is told to, and leaves nothing behind.
void obey(core::Cluster& cluster, const core::Action& action, TimePoint now) {
  core::Service& service = cluster.edit(action.service);
  if (std::holds_alternative<core::Spawn>(action.what)) service.ready(action.slot, action.worker, now);
  if (std::holds_alternative<core::Drain>(action.what)) service.drained(action.slot, action.worker, now);
  if (std::holds_alternative<core::Signal>(action.what) || std::holds_alternative<core::Kill>(action.what)) {
    service.exited(action.slot, {.worker = action.worker, .at = now});
    service.gone(action.slot, action.worker);
  }
}

}  // namespace

bool survives_handover(const config::Service& service) {
  const auto again = decode<config::Service>(encode(service));
  return again && *again == service;
}

void state(std::string_view input) {
  auto records = daemon::unpack(input);
  if (!records) return;
  auto saved = daemon::restore(*std::move(records));
  if (!saved) return;

  core::Cluster cluster;
  for (auto& [name, service] : saved->services) {
    const std::string json =
        checked_encoding(service.spec) + checked_encoding(service.header) + checked_encoding(service.slots);
    if (has_extreme_number(json)) return;
    cluster.add(std::move(service.spec), std::move(service.header), std::move(service.slots));
  }
  TimePoint now(100s);
  for (int turn = 0; turn < 12; ++turn, now += 7s) {
    if (turn == 8) cluster.shut_down(0);
    for (const core::Action& action : cluster.step(now)) obey(cluster, action, now);
  }
  cluster.kill_all();
  for (const core::Action& action : cluster.step(now)) obey(cluster, action, now);
  require(cluster.has_finished(), "a cluster can be ended from any state");
}

}  // namespace kume::fuzz
