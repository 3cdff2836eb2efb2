#pragma once

#include <map>
#include <string>

#include "common/fd.h"

// Descriptors that pass from one supervisor to the next. A name has no space in it.
namespace kume::os {

using NamedFds = std::map<std::string, Fd>;
using BorrowedFds = std::map<std::string, int>;

inline BorrowedFds borrow(const NamedFds& fds) {
  BorrowedFds borrowed;
  for (const auto& [name, fd] : fds) {
    if (fd) borrowed.emplace(name, fd.get());
  }
  return borrowed;
}

}  // namespace kume::os
