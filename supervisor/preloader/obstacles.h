#pragma once

#include <sys/types.h>

#include <string>

// Finds out why the preloaded library cannot work in a program, so that the socket cannot be lent to it.
namespace kume::preloader {

inline constexpr char kLibraryStem[] = "libkume_preload";

enum class Obstacle { none, unreadable, go, static_link, privileged, word_size, environment };

struct Finding {
  Obstacle obstacle = Obstacle::none;
  std::string program;
};

Finding inspect_program(const std::string& path);
Finding inspect_process(pid_t pid);

// Also true if the file cannot be read.
inline bool can_load_library(const std::string& path) {
  const Obstacle obstacle = inspect_program(path).obstacle;
  return obstacle == Obstacle::none || obstacle == Obstacle::unreadable;
}

// The cause and its remedy, for the user; empty if nothing was found.
std::string explain(const Finding& finding);

}  // namespace kume::preloader
