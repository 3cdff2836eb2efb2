#pragma once

#include <sys/types.h>

#include <string>

// What keeps a program from borrowing the socket.
namespace kume::preloader {

inline constexpr char kLibraryStem[] = "libkume_preload";

enum class Obstacle { none, unreadable, go, static_link, privileged, word_size, environment };

struct Finding {
  Obstacle obstacle = Obstacle::none;
  std::string program;
};

Finding inspect_program(const std::string& path);
Finding inspect_process(pid_t pid);

// True also if there is no telling.
inline bool can_load_library(const std::string& path) {
  const Obstacle obstacle = inspect_program(path).obstacle;
  return obstacle == Obstacle::none || obstacle == Obstacle::unreadable;
}

// The cause and the way out; empty if nothing was found.
std::string explain(const Finding& finding);

}  // namespace kume::preloader
