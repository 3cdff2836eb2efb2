#pragma once

#include "common/fd.h"
#include "common/result.h"

// What a child's standard streams can be.
namespace kume::os {

struct Pipe {
  Fd read;
  Fd write;
};
// For a child's output: the read end is non-blocking, the write end is not.
Result<Pipe> output_pipe();
// The same as a pseudo-terminal, which passes every byte unchanged. `read` is its master.
Result<Pipe> output_terminal();

// A pipe that gives no data and never ends. It is its own writer, so no other process need keep it open.
Result<Fd> silent_input();

}  // namespace kume::os
