#pragma once

namespace kume::cli {

// Runs the command line, and gives the exit status.
int main(int argc, char** argv);

}  // namespace kume::cli
