#pragma once

#include <utility>
#include <vector>

#include "core/event.h"

namespace kume::runtime {

// The only way into the lifecycle. What is pushed here is its input at the next step.
class EventQueue {
 public:
  void push(core::Event event) { events_.push_back(std::move(event)); }
  void push(const core::WorkerRef& worker, decltype(core::event::OfWorker::what) what) {
    push(core::event::OfWorker{worker, std::move(what)});
  }
  bool empty() const { return events_.empty(); }
  std::vector<core::Event> take() { return std::exchange(events_, {}); }

 private:
  std::vector<core::Event> events_;
};

}  // namespace kume::runtime
