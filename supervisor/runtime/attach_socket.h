#pragma once

#include <functional>
#include <optional>

#include "keeper/link.h"
#include "runtime/state/event_log.h"

namespace kume::runtime {

// The socket that `attach` connects to. Those who may command the cluster are passed on to the keeper, which
// reads the workers' terminals.
class AttachSocket {
 public:
  using ControlGroup = std::function<std::optional<gid_t>()>;

  AttachSocket(EventLoop& loop, const os::RuntimeDir& runtime_dir, keeper::Link& keeper, EventLog& log,
               ControlGroup group)
      : loop_(loop), runtime_dir_(runtime_dir), keeper_(keeper), log_(log), group_(std::move(group)) {}

  // For each service with a terminal. A cluster without one has no such socket.
  void open();
  // Binds it again if its file has been deleted.
  void restore();

 private:
  void accept();

  EventLoop& loop_;
  const os::RuntimeDir& runtime_dir_;
  keeper::Link& keeper_;
  EventLog& log_;
  ControlGroup group_;
  Fd listener_;
  std::optional<Watch> watch_;
  Timer resume_{loop_,
                [this] { watch_.emplace(loop_, listener_.get(), EPOLLIN, [this](uint32_t) { accept(); }); }};
};

}  // namespace kume::runtime
