#pragma once

#include <termios.h>

#include <string_view>

namespace kume::cli {

// While it lives, each key reaches us as it is typed, Ctrl-C included. Then the terminal is put back as it
// was, whatever modes the output has switched on.
class RawTerminal {
 public:
  explicit RawTerminal(const termios& saved);
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

  // Writes another program's output, unchanged.
  void show(std::string_view bytes);

 private:
  termios saved_;
  bool other_screen_ = false;
  bool mid_line_ = false;
};

}  // namespace kume::cli
