#pragma once

#include "common/result.h"

namespace kume {

// Why a program could not be started. The message may quote paths; the step and the errno give nothing away.
struct StartError {
  enum class Step { other, enter_directory, find_program, execute };

  StartError() = default;
  explicit StartError(Error cause, Step failed = Step::other)
      : step(failed), code(cause.code), message(std::move(cause.message)) {}
  bool operator==(const StartError&) const = default;

  Step step = Step::other;
  int code = 0;  // an errno, or 0
  std::string message;
};

}  // namespace kume
