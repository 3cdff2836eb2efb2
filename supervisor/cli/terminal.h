#pragma once

#include <termios.h>

#include <memory>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace kume::cli {

// Has the whole terminal while it lives, and gives it back as it was, on a signal or Ctrl-Z too. Open it
// before any thread starts.
class Terminal {
 public:
  struct Size {
    size_t rows = 24;
    size_t columns = 80;
  };

  static Result<std::unique_ptr<Terminal>> open();
  ~Terminal();

  Size size() const;
  // The lines may hold colours, and are cut to the width.
  void draw(const std::vector<std::string>& lines);
  // Waits for keys, a change of size, or `wake` to be readable. A key is its character, or one of up, down,
  // pageup, pagedown, home, end, escape and quit; the last is also for a signal or a lost terminal.
  std::vector<std::string> wait(int wake);

 private:
  Terminal(Fd signals, const termios& saved) : signals_(std::move(signals)), saved_(saved) {}
  void take();
  void give_back();

  Fd signals_;
  termios saved_;
  std::vector<std::string> shown_;
};

}  // namespace kume::cli
