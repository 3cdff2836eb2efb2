// Stands in for libFuzzer: gives the target each file of a folder, once.
#include "common/file.h"
#include "targets.h"

int main(int argc, char** argv) {
  using kume::fuzz::require;
  require(argc == 2, "the only argument is a folder of inputs");
  LLVMFuzzerInitialize(&argc, &argv);
  const auto paths = kume::config::matching_files(argv[1], "*");
  require(paths && !paths->empty(), "the folder has inputs", argv[1]);
  for (const std::string& path : *paths) {
    fmt::print(stderr, "{}\n", path);
    const std::string input = *kume::read_file(path);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  }
}
