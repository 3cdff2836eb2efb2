#pragma once

#include <functional>
#include <map>
#include <vector>

#include "daemon/context.h"

namespace kume::daemon {

// The workers' descendants. However many ask in one turn of the loop, /proc is read once.
class Census {
 public:
  Census(Context& context, std::function<bool(pid_t)> is_main)
      : context_(context), is_main_(std::move(is_main)) {}

  std::vector<pid_t> descendants(os::Tag tag) {
    if (std::exchange(taken_, context_.loop.woke_at()) != context_.loop.woke_at()) {
      found_ =
          os::tagged_processes(is_main_, [this](os::Tag each) { return context_.pid_table.is_ours(each); });
    }
    const auto found = found_.find(tag);
    return found == found_.end() ? std::vector<pid_t>() : found->second;
  }

 private:
  Context& context_;
  std::function<bool(pid_t)> is_main_;
  TimePoint taken_;
  std::map<os::Tag, std::vector<pid_t>> found_;
};

}  // namespace kume::daemon
