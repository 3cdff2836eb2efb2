// The state that one supervisor hands to the next.
#include <algorithm>
#include <charconv>
#include <csignal>

#include "runtime/state/saved_format.h"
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
void step(core::Cluster& cluster, std::vector<core::Event> events, TimePoint now) {
  namespace action = core::action;
  for (int round = 0; round == 0 || (round < 8 && !events.empty()); ++round) {
    for (const core::Action& each : cluster.step(std::exchange(events, {}), now).actions) {
      const auto* asked = std::get_if<action::OnWorker>(&each);
      if (asked == nullptr) continue;
      const auto answer = [&]<class What>(What, auto... what) {
        if (std::holds_alternative<What>(asked->what))
          (events.emplace_back(core::event::OfWorker{asked->worker, what}), ...);
      };
      answer(action::Spawn{}, core::event::Started{}, core::event::SaidReady{});
      answer(action::Drain{}, core::event::Drained{});
      answer(action::Stop{}, core::event::Ended{}, core::event::Swept{});
      answer(action::Kill{}, core::event::Ended{}, core::event::Swept{});
    }
  }
}

}  // namespace

bool survives_handover(const config::Service& service) {
  const auto again = decode<config::Service>(encode(service));
  return again && *again == service;
}

void state(std::string_view input) {
  auto records = runtime::unpack(input);
  if (!records) return;
  auto saved = runtime::restore(*std::move(records));
  if (!saved) return;

  for (const auto& [name, service] : saved->cluster.services) {
    const std::string json =
        checked_encoding(service.spec) + checked_encoding(service.state) + checked_encoding(service.slots);
    if (has_extreme_number(json)) return;
  }
  // A command's steps are trusted to fit the services, so they are only read.
  for (const auto& [id, operation] : std::exchange(saved->cluster.operations, {}))
    checked_encoding(operation);
  core::Cluster cluster(1, std::move(saved->cluster));
  TimePoint now(100s);
  for (int turn = 0; turn < 12; ++turn, now += 7s)
    step(cluster,
         turn == 8 ? std::vector<core::Event>{core::event::Terminated{SIGTERM}} : std::vector<core::Event>(),
         now);
  step(cluster, {core::event::Terminated{SIGINT}}, now);
  require(cluster.has_finished(), "a cluster can be ended from any state");
}

}  // namespace kume::fuzz
